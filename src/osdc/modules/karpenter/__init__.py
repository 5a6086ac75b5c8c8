"""The Karpenter controller."""
