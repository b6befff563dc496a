"""What the owner of a project watches: the dashboard, the metrics and the health check."""
