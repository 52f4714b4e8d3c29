"""Playing a trace of jobs through the engine."""
