output "role_arn" {
  description = "The controller's role."
  value       = aws_iam_role.controller.arn
}

output "role_name" {
  description = "That role's name."
  value       = aws_iam_role.controller.name
}

output "queue_name" {
  description = "The queue of interruption notices."
  value       = aws_sqs_queue.interruptions.name
}

output "queue_arn" {
  description = "That queue's ARN."
  value       = aws_sqs_queue.interruptions.arn
}

output "queue_url" {
  description = "That queue's URL."
  value       = aws_sqs_queue.interruptions.url
}
