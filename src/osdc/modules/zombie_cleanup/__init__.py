"""The CronJob that deletes stuck pods among the runners."""
