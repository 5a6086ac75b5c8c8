variable "vpc_cidr" {
  description = "The VPC's IPv4 network, from a /16 to a /20."
  type        = string
  default     = "10.0.0.0/16"
}

variable "single_nat_gateway" {
  description = "One NAT gateway for all zones, instead of one each."
  type        = bool
  default     = false
}

variable "nat_gateway_addresses" {
  description = "Elastic IPs per NAT gateway."
  type        = number
  default     = 8
}

variable "public_access_cidrs" {
  description = "The networks that may reach the public API endpoint. Empty is all."
  type        = list(string)
  default     = []
}

variable "eks_version" {
  description = "The Kubernetes version."
  type        = string
  default     = "1.35"
}

variable "authentication_mode" {
  description = "EKS's authentication mode. By default the least that serves the admin roles."
  type        = string
  default     = null
}

variable "cluster_admin_role_names" {
  description = "IAM roles that get cluster-admin, joined by commas."
  type        = string
  default     = ""
}

variable "addon_versions" {
  description = "Add-on versions that replace the built-in choice."
  type        = map(string)
  default     = {}
}

variable "enforce_network_policies" {
  description = "Whether the VPC CNI enforces NetworkPolicies."
  type        = bool
  default     = true
}

variable "coredns_replicas" {
  description = "A fixed number of CoreDNS pods."
  type        = number
  default     = 6
}

variable "base_node_count" {
  description = "How many base nodes there are."
  type        = number
  default     = 3
}

variable "base_node_instance_type" {
  description = "Their instance type."
  type        = string
  default     = "m5.xlarge"
}

variable "base_node_max_unavailable_percentage" {
  description = "The share of them that an update replaces at once."
  type        = number
  default     = 33
}

variable "base_node_ami_version" {
  description = "Their AMI's release. `v*` is the newest."
  type        = string
  default     = "v*"
}

variable "instance_type_on_node_group" {
  description = "Set by osdc for a node group that it took over, whose type EKS cannot move to the launch template."
  type        = bool
  default     = false
}
