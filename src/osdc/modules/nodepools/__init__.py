"""Karpenter NodePools from pool definitions."""
