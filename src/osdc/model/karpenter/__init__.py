"""Karpenter's objects and rules."""
