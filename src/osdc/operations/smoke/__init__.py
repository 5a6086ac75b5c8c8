"""Tell whether a deploy landed: the smoke checks, and the janitor's end-to-end test."""
