"""The CronJob that purges corrupt repositories from Harbor's cache."""
