"""The AWS side of a cluster: OpenTofu roots and their state, access, preflight and destroy."""
