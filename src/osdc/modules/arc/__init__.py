"""The ARC controller and what all scale sets share."""
