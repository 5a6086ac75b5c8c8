output "role_arn" {
  description = "The role of the pods that mount the cache."
  value       = aws_iam_role.mount.arn
}

output "hf_cache_bucket" {
  description = "The bucket of models."
  value       = aws_s3_bucket.cache.id
}
