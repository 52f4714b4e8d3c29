"""What the engine knows of time: limits, run times, reservations and kept room."""
