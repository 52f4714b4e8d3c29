"""The plan over time: when and where each waiting job is expected to start."""
