"""Self-hosted GitHub Actions runners on EKS, from a folder of YAML.

The `osdc` command is the interface. `__version__` is the only public Python name.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
