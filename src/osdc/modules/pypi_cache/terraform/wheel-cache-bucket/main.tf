# One bucket for all clusters. `osdc wheel-bucket` applies this root; no deploy or destroy does.

terraform {
  required_version = ">= 1.7"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

variable "wheel_bucket" {
  description = "The bucket's name."
  type        = string
}

variable "aws_region" {
  description = "The bucket's region."
  type        = string
}

variable "extra_tags" {
  description = "More tags for the bucket."
  type        = map(string)
  default     = {}
}

provider "aws" {
  region = var.aws_region
}

resource "aws_s3_bucket" "wheels" {
  bucket = var.wheel_bucket
  tags   = merge({ Project = "ciforge", ManagedBy = "opentofu" }, var.extra_tags)
}

resource "aws_s3_bucket_public_access_block" "wheels" {
  bucket                  = aws_s3_bucket.wheels.id
  block_public_acls       = true
  ignore_public_acls      = true
  block_public_policy     = false
  restrict_public_buckets = false
}

resource "aws_s3_bucket_server_side_encryption_configuration" "wheels" {
  bucket = aws_s3_bucket.wheels.id

  rule {
    apply_server_side_encryption_by_default {
      sse_algorithm = "AES256"
    }
  }
}

# A builder reads the lists of package names without credentials. The wheels stay private.
resource "aws_s3_bucket_policy" "wheels" {
  bucket = aws_s3_bucket_public_access_block.wheels.bucket

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = "*"
      Action    = "s3:GetObject"
      Resource  = [for key in ["wants/*", "prebuilt-cache.txt", "needbuild.txt"] : "${aws_s3_bucket.wheels.arn}/${key}"]
    }]
  })
}

resource "aws_s3_bucket_lifecycle_configuration" "wheels" {
  bucket = aws_s3_bucket.wheels.id

  rule {
    id     = "expire-wants"
    status = "Enabled"

    filter {
      prefix = "wants/"
    }

    expiration {
      days = 7
    }
  }
}

output "osdc_layout" {
  description = "The version of this state's addresses. It tells osdc that the state is its own."
  value       = 1
}
