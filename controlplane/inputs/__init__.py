"""Reads what users write: documents, config files and cron schedules."""
