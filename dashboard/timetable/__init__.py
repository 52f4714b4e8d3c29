"""The timetable: nodes down, time across."""
