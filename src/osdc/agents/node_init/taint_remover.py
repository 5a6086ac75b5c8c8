"""Take one taint off the node that this runs on."""
