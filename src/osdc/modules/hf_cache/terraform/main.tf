variable "bucket_name" {
  description = "The bucket of models."
  type        = string
}

variable "namespace" {
  description = "The namespace of the pods that mount it."
  type        = string
  default     = "hf-cache"
}

locals {
  service_accounts = { mount = "${var.namespace}:hf-cache-mount" }
}

resource "aws_s3_bucket" "cache" {
  bucket = var.bucket_name

  # Everything in it can be fetched again.
  force_destroy = true
}

resource "aws_s3_bucket_public_access_block" "cache" {
  bucket                  = aws_s3_bucket.cache.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_server_side_encryption_configuration" "cache" {
  bucket = aws_s3_bucket.cache.id

  rule {
    apply_server_side_encryption_by_default {
      sse_algorithm = "AES256"
    }
  }
}

resource "aws_s3_bucket_lifecycle_configuration" "cache" {
  bucket = aws_s3_bucket.cache.id

  rule {
    id     = "abort-unfinished-uploads"
    status = "Enabled"

    filter {}

    abort_incomplete_multipart_upload {
      days_after_initiation = 7
    }
  }
}

resource "aws_iam_role" "mount" {
  name                  = "${var.cluster_name}-hf-cache-role"
  assume_role_policy    = local.trust.mount
  force_detach_policies = true
}

resource "aws_iam_role_policy" "mount" {
  name = "read-models"
  role = aws_iam_role.mount.name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = "s3:ListBucket", Resource = "${local.arn}:s3:::${var.bucket_name}" },
      { Effect = "Allow", Action = "s3:GetObject", Resource = "${local.arn}:s3:::${var.bucket_name}/*" },
    ]
  })
}
