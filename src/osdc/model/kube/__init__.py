"""Kubernetes' objects and rules."""
