"""Programs that reach a node in a ConfigMap. They use only Python 3.9's standard library."""
