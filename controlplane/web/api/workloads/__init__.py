"""The routes for jobs, and for questions about them."""
