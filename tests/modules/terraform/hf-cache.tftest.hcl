mock_provider "aws" {
  mock_data "aws_partition" {
    defaults = { partition = "aws" }
  }
  mock_resource "aws_iam_role" {
    defaults = { arn = "arn:aws:iam::123456789012:role/any" }
  }
}

override_data {
  target = data.terraform_remote_state.base
  values = {
    outputs = {
      vpc_id                    = "vpc-1"
      private_subnet_ids        = ["subnet-1", "subnet-2"]
      cluster_security_group_id = "sg-1"
      oidc_provider             = "oidc.invalid/id/1"
      oidc_provider_arn         = "arn:aws:iam::123456789012:oidc-provider/oidc.invalid/id/1"
    }
  }
}

run "pods_only_read_a_private_bucket" {
  command = plan

  assert {
    condition     = [for statement in jsondecode(aws_iam_role_policy.mount.policy).Statement : statement.Action] == ["s3:ListBucket", "s3:GetObject"]
    error_message = "The role only reads."
  }
  assert {
    condition     = strcontains(aws_iam_role.mount.assume_role_policy, "system:serviceaccount:models:hf-cache-mount")
    error_message = "The role trusts the mount's account in the chosen namespace."
  }
  assert {
    condition     = aws_s3_bucket.cache.bucket == "acme-models-east" && aws_s3_bucket_public_access_block.cache.restrict_public_buckets
    error_message = "The bucket is private, and named by the settings."
  }
}
