"""The Django site as a WSGI application."""

from django.core.handlers.wsgi import WSGIHandler

from controlplane.db.boot import setup_django

setup_django()
application = WSGIHandler()
