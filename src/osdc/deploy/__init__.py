"""Take a render to a cluster."""
