resource "aws_iam_role" "node" {
  name                  = "${var.cluster_name}-node-role"
  force_detach_policies = true

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "node" {
  for_each = toset([
    "AmazonEC2ContainerRegistryReadOnly",
    "AmazonEKSWorkerNodePolicy",
    "AmazonEKS_CNI_Policy",
    "AmazonSSMManagedInstanceCore",
  ])

  role       = aws_iam_role.node.name
  policy_arn = "${local.arn}:iam::aws:policy/${each.key}"
}

# AWS's CNI policy covers IPv4 only.
resource "aws_iam_role_policy" "node_ipv6" {
  name = "cni-ipv6"
  role = aws_iam_role.node.name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        Effect   = "Allow"
        Action   = ["ec2:DescribeInstances", "ec2:DescribeInstanceTypes", "ec2:DescribeNetworkInterfaces", "ec2:DescribeSubnets", "ec2:DescribeTags"]
        Resource = "*"
      },
      {
        Effect   = "Allow"
        Action   = ["ec2:AssignIpv6Addresses", "ec2:CreateTags"]
        Resource = "${local.arn}:ec2:${var.aws_region}:${data.aws_caller_identity.current.account_id}:network-interface/*"
      },
    ]
  })
}

data "aws_ami" "base" {
  owners             = ["amazon"]
  most_recent        = true
  include_deprecated = true

  filter {
    name   = "name"
    values = ["amazon-eks-node-al2023-x86_64-standard-${var.eks_version}-${var.base_node_ami_version}"]
  }
}

locals {
  # With an AMI of our choice, EKS adds nothing to the user data.
  node_config = {
    apiVersion = "node.eks.aws/v1alpha1"
    kind       = "NodeConfig"
    spec = {
      cluster = {
        name                 = aws_eks_cluster.this.name
        apiServerEndpoint    = aws_eks_cluster.this.endpoint
        certificateAuthority = aws_eks_cluster.this.certificate_authority[0].data
        cidr                 = aws_eks_cluster.this.kubernetes_network_config[0].service_ipv6_cidr
      }
      kubelet = {
        config = { maxPods = 110, containerLogMaxSize = "50Mi", containerLogMaxFiles = 5 }
        flags  = ["--node-labels=role=base-infrastructure", "--register-with-taints=CriticalAddonsOnly=true:NoSchedule"]
      }
    }
  }

  user_data = <<-EOT
    MIME-Version: 1.0
    Content-Type: multipart/mixed; boundary="==BOUNDARY=="

    --==BOUNDARY==
    Content-Type: application/node.eks.aws

    ---
    ${yamlencode(local.node_config)}
    --==BOUNDARY==
    Content-Type: text/x-shellscript; charset="us-ascii"

    ${file("${path.module}/base-node.sh")}
    --==BOUNDARY==--
  EOT
}

resource "aws_launch_template" "base" {
  name_prefix            = "${var.cluster_name}-base-nodes-"
  image_id               = data.aws_ami.base.id
  user_data              = base64encode(local.user_data)
  update_default_version = true

  # Here a new type is a rolling update. On the node group it would replace the group.
  instance_type = var.instance_type_on_node_group ? null : var.base_node_instance_type

  block_device_mappings {
    device_name = "/dev/xvda"

    ebs {
      volume_size           = 100
      volume_type           = "gp3"
      encrypted             = true
      delete_on_termination = true
    }
  }

  # One hop keeps pods from the node's credentials.
  metadata_options {
    http_endpoint               = "enabled"
    http_protocol_ipv6          = "enabled"
    http_put_response_hop_limit = 1
    http_tokens                 = "required"
  }

  dynamic "tag_specifications" {
    for_each = ["instance", "volume"]

    content {
      resource_type = tag_specifications.value
      tags          = merge(local.tags, { Name = "${var.cluster_name}-base-node" })
    }
  }

  lifecycle {
    # A template that was taken over keeps its name.
    ignore_changes = [name, name_prefix]
  }
}

resource "aws_eks_node_group" "base" {
  cluster_name         = aws_eks_cluster.this.name
  node_group_name      = "${var.cluster_name}-base-nodes"
  node_role_arn        = aws_iam_role.node.arn
  subnet_ids           = local.private_subnet_ids
  capacity_type        = "ON_DEMAND"
  instance_types       = var.instance_type_on_node_group ? [var.base_node_instance_type] : null
  labels               = { role = "base-infrastructure" }
  force_update_version = true

  # No autoscaler manages this group, so the desired size is ours to set too.
  scaling_config {
    min_size     = var.base_node_count
    max_size     = var.base_node_count
    desired_size = var.base_node_count
  }

  update_config {
    max_unavailable_percentage = var.base_node_max_unavailable_percentage
  }

  launch_template {
    id      = aws_launch_template.base.id
    version = aws_launch_template.base.latest_version
  }

  taint {
    key    = "CriticalAddonsOnly"
    value  = "true"
    effect = "NO_SCHEDULE"
  }

  depends_on = [
    aws_eks_addon.before_nodes,
    aws_iam_role_policy.node_ipv6,
    aws_iam_role_policy_attachment.node,
    aws_route.public_ipv4,
    aws_route_table_association.private,
    aws_route_table_association.public,
  ]
}
