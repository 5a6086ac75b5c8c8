"""Programs that run in the cluster."""
