"""What an operator does to a running fleet: taint, recycle, drain, resume, heal and remove."""
