"""DaemonSets that prepare a new node and then clear its startup taints."""
