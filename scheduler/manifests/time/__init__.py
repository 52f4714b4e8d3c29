"""Limits on how long jobs run, and bookings of nodes."""
