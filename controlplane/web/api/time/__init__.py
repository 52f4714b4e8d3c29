"""Reservations and the plan over time."""
