"""KEDA, which scales BuildKit and scheduled warm capacity."""
