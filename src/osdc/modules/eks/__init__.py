"""The VPC, the EKS cluster, its add-ons and its base nodes."""
