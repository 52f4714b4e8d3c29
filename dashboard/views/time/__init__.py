"""The timetable, and reservations."""
