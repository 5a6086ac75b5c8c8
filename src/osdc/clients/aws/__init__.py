"""AWS, through boto3, which is imported only when a client is made."""
