"""Show: thin htmx views and forms."""
