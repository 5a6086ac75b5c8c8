data "aws_caller_identity" "current" {}

locals {
  account  = data.aws_caller_identity.current.account_id
  ec2      = "${local.arn}:ec2:${var.aws_region}"
  profiles = "${local.arn}:iam::${local.account}:instance-profile/*"

  launch   = ["ec2:CreateFleet", "ec2:RunInstances"]
  launched = [for kind in ["fleet", "instance", "launch-template", "network-interface", "spot-instances-request", "volume"] : "${local.ec2}:*:${kind}/*"]

  is_ours       = { "aws:ResourceTag/kubernetes.io/cluster/${var.cluster_name}" = "owned" }
  will_be_ours  = { "aws:RequestTag/kubernetes.io/cluster/${var.cluster_name}" = "owned", "aws:RequestTag/eks:eks-cluster-name" = var.cluster_name }
  has_pool      = { "aws:ResourceTag/karpenter.sh/nodepool" = "*" }
  gets_pool     = { "aws:RequestTag/karpenter.sh/nodepool" = "*" }
  has_nodeclass = { "aws:ResourceTag/karpenter.k8s.aws/ec2nodeclass" = "*" }

  statements = [
    {
      Action = local.launch
      Resource = concat(
        [for kind in ["image", "snapshot"] : "${local.ec2}::${kind}/*"],
        [for kind in ["capacity-reservation", "placement-group", "security-group", "subnet"] : "${local.ec2}:*:${kind}/*"],
      )
    },
    {
      Action    = local.launch
      Resource  = "${local.ec2}:*:launch-template/*"
      Condition = { StringEquals = local.is_ours, StringLike = local.has_pool }
    },
    {
      Action    = concat(local.launch, ["ec2:CreateLaunchTemplate"])
      Resource  = local.launched
      Condition = { StringEquals = local.will_be_ours, StringLike = local.gets_pool }
    },
    {
      Action   = "ec2:CreateTags"
      Resource = local.launched
      Condition = {
        StringEquals = merge(local.will_be_ours, { "ec2:CreateAction" = ["CreateFleet", "CreateLaunchTemplate", "RunInstances"] })
        StringLike   = local.gets_pool
      }
    },
    {
      Action   = "ec2:CreateTags"
      Resource = "${local.ec2}:*:instance/*"
      Condition = {
        StringEquals                = local.is_ours
        StringLike                  = local.has_pool
        StringEqualsIfExists        = { "aws:RequestTag/eks:eks-cluster-name" = var.cluster_name }
        "ForAllValues:StringEquals" = { "aws:TagKeys" = ["Name", "eks:eks-cluster-name", "karpenter.sh/nodeclaim"] }
      }
    },
    {
      Action    = ["ec2:DeleteLaunchTemplate", "ec2:TerminateInstances"]
      Resource  = ["${local.ec2}:*:instance/*", "${local.ec2}:*:launch-template/*"]
      Condition = { StringEquals = local.is_ours, StringLike = local.has_pool }
    },
    {
      Action = [
        for what in [
          "CapacityReservations", "Images", "Instances", "InstanceStatus", "InstanceTypeOfferings", "InstanceTypes",
          "LaunchTemplates", "PlacementGroups", "SecurityGroups", "SpotPriceHistory", "Subnets",
        ] : "ec2:Describe${what}"
      ]
      Resource  = "*"
      Condition = { StringEquals = { "aws:RequestedRegion" = var.aws_region } }
    },
    {
      Action    = "iam:PassRole"
      Resource  = local.base.node_instance_role_arn
      Condition = { StringEquals = { "iam:PassedToService" = ["ec2.amazonaws.com", "ec2.amazonaws.com.cn"] } }
    },
    {
      Action    = "iam:CreateInstanceProfile"
      Resource  = local.profiles
      Condition = { StringEquals = local.will_be_ours, StringLike = { "aws:RequestTag/karpenter.k8s.aws/ec2nodeclass" = "*" } }
    },
    {
      Action    = "iam:TagInstanceProfile"
      Resource  = local.profiles
      Condition = { StringEquals = merge(local.is_ours, local.will_be_ours), StringLike = local.has_nodeclass }
    },
    {
      Action    = ["iam:AddRoleToInstanceProfile", "iam:DeleteInstanceProfile", "iam:RemoveRoleFromInstanceProfile"]
      Resource  = local.profiles
      Condition = { StringEquals = local.is_ours, StringLike = local.has_nodeclass }
    },
    { Action = "iam:GetInstanceProfile", Resource = local.profiles },
    { Action = ["iam:ListInstanceProfiles", "pricing:GetProducts"], Resource = "*" },
    { Action = "ssm:GetParameter", Resource = "${local.arn}:ssm:${var.aws_region}::parameter/aws/service/*" },
    { Action = "eks:DescribeCluster", Resource = "${local.arn}:eks:${var.aws_region}:${local.account}:cluster/${var.cluster_name}" },
    { Action = ["sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage"], Resource = aws_sqs_queue.interruptions.arn },
  ]
}

resource "aws_iam_policy" "controller" {
  name = "${var.cluster_name}-karpenter-controller"

  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for statement in local.statements : merge({ Effect = "Allow" }, statement)]
  })

  lifecycle {
    # IAM cannot change it, so a policy that was taken over would be replaced.
    ignore_changes = [description]
  }
}

resource "aws_iam_role" "controller" {
  name                  = "${var.cluster_name}-karpenter-controller"
  assume_role_policy    = local.trust.controller
  force_detach_policies = true
}

resource "aws_iam_role_policy_attachment" "controller" {
  role       = aws_iam_role.controller.name
  policy_arn = aws_iam_policy.controller.arn
}
