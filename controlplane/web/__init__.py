"""What Django serves beside the dashboard: REST, the admin, and the middleware of all three."""
