output "cluster_name" {
  description = "The EKS cluster's name."
  value       = aws_eks_cluster.this.name
}

output "cluster_endpoint" {
  description = "The API server's URL."
  value       = aws_eks_cluster.this.endpoint
}

output "aws_region" {
  description = "The cluster's region."
  value       = var.aws_region
}

output "vpc_id" {
  description = "The VPC."
  value       = aws_vpc.this.id
}

output "vpc_ipv6_cidr_block" {
  description = "The VPC's /56."
  value       = aws_vpc.this.ipv6_cidr_block
}

output "private_subnet_ids" {
  description = "The subnets of nodes and pods."
  value       = local.private_subnet_ids
}

output "private_subnets_by_az" {
  description = "The same subnets, by zone."
  value       = { for zone, subnet in aws_subnet.private : zone => subnet.id }
}

output "cluster_security_group_id" {
  description = "The security group that EKS gives the control plane and the nodes."
  value       = aws_eks_cluster.this.vpc_config[0].cluster_security_group_id
}

output "oidc_provider_arn" {
  description = "The identity provider that service accounts' roles trust."
  value       = local.base.oidc_provider_arn
}

output "oidc_provider" {
  description = "Its URL, without the scheme."
  value       = local.base.oidc_provider
}

output "node_instance_role_arn" {
  description = "The role of every node."
  value       = aws_iam_role.node.arn
}

output "harbor_role_arn" {
  description = "The role of Harbor's registry."
  value       = aws_iam_role.harbor.arn
}

output "harbor_s3_bucket" {
  description = "The bucket of Harbor's registry."
  value       = aws_s3_bucket.harbor.id
}

output "harbor_s3_access_key_id" {
  description = "The key with which the registry reaches that bucket."
  value       = aws_iam_access_key.harbor.id
  sensitive   = true
}

output "harbor_s3_secret_access_key" {
  description = "That key's secret."
  value       = aws_iam_access_key.harbor.secret
  sensitive   = true
}
