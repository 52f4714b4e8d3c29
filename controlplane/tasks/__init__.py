"""Celery: the long-lived worker that hosts the runtime, and the tasks that beat sends it."""
