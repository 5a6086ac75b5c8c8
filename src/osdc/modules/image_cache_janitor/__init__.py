"""The DaemonSet that bounds each node's cache of container images."""
