"""Answers that come from running the engine on a copy of the cluster: remedies, expected starts and what-ifs."""
