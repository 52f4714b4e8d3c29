"""Reservations, and requests for them."""
