"""The AWS side of a cluster: OpenTofu roots and their state, preflight and destroy."""
