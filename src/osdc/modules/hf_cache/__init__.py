"""A read-only Hugging Face model cache, mounted from S3 on every runner node."""
