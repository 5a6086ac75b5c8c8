# Linked into every module's root: the outputs of the base.

variable "cluster_id" {
  description = "The cluster's key in clusters.yaml."
  type        = string
}

variable "state_bucket" {
  description = "The bucket that holds the cluster's states."
  type        = string
}

variable "state_region" {
  description = "That bucket's region."
  type        = string
  default     = "us-west-2"
}

data "terraform_remote_state" "base" {
  backend = "s3"

  config = {
    bucket = var.state_bucket
    key    = "${var.cluster_id}/base/terraform.tfstate"
    region = var.state_region
  }
}

locals {
  base = data.terraform_remote_state.base.outputs
}
