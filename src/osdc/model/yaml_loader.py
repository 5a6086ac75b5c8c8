"""The loader for all YAML that osdc reads. Apart from `yaml_text`, which needs no PyYAML."""

from typing import Any

import yaml

SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
"""libyaml's, where PyYAML was built with it."""

NULLS = {"", "~", "null", "Null", "NULL"}
"""The plain scalars that mean null."""
