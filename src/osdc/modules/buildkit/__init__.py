"""Image builders for both architectures, behind a balancer that queues builds."""
