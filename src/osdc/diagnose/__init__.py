"""What `why`, `doctor` and `status` make of one snapshot of a cluster. Nothing here writes."""
