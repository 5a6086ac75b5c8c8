output "efs_filesystem_id" {
  description = "The file system of wheels and logs."
  value       = aws_efs_file_system.wheels.id
}

output "wants_collector_role_arn" {
  description = "The role that reports wanted packages."
  value       = aws_iam_role.wants_collector.arn
}

output "wheel_syncer_role_arn" {
  description = "The role that fetches built wheels."
  value       = aws_iam_role.wheel_syncer.arn
}
