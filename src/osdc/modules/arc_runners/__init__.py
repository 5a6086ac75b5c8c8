"""ARC scale sets from runner definitions."""
