"""What a deploy would change, and what each change does to a running fleet."""
