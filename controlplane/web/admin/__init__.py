"""Django's admin. It writes only through services."""
