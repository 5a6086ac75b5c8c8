"""Harbor, the pull-through cache of container images."""
