"""Stands in for Karpenter and EC2."""
