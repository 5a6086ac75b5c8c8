"""The two tiers of the git cache. Standard library only: they ship in a ConfigMap."""
