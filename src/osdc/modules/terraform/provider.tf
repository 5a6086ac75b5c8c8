# Linked into every root of a cluster. osdc writes the backend's settings beside it.

terraform {
  required_version = ">= 1.7"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

provider "aws" {
  region              = var.aws_region
  allowed_account_ids = var.aws_account_id == null ? null : [var.aws_account_id]

  default_tags {
    tags = local.tags
  }
}

variable "cluster_name" {
  description = "The EKS cluster's name, which starts the names of its resources."
  type        = string
}

variable "aws_region" {
  description = "The cluster's region."
  type        = string
}

variable "aws_account_id" {
  description = "If set, credentials for another account are refused."
  type        = string
  default     = null
}

variable "extra_tags" {
  description = "More tags for every resource."
  type        = map(string)
  default     = {}
}

data "aws_partition" "current" {}

locals {
  arn  = "arn:${data.aws_partition.current.partition}"
  tags = merge({ Project = "ciforge", Cluster = var.cluster_name, ManagedBy = "opentofu" }, var.extra_tags)

  # Per entry of the root's `service_accounts`, a trust policy that admits that account alone.
  trust = {
    for role, account in local.service_accounts : role => jsonencode({
      Version = "2012-10-17"
      Statement = [{
        Effect    = "Allow"
        Action    = "sts:AssumeRoleWithWebIdentity"
        Principal = { Federated = local.base.oidc_provider_arn }
        Condition = {
          StringEquals = {
            "${local.base.oidc_provider}:aud" = "sts.amazonaws.com"
            "${local.base.oidc_provider}:sub" = "system:serviceaccount:${account}"
          }
        }
      }]
    })
  }
}

output "osdc_layout" {
  description = "The version of this state's addresses. It tells osdc that the state is its own."
  value       = 1
}
