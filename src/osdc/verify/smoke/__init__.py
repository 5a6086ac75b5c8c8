"""Tell whether a deploy landed."""
