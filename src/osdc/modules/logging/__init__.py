"""Node journals and Kubernetes events, shipped to Loki. Container output is not."""
