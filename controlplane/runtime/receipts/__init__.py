"""Keeps the runs of pods in the cluster until they are booked, so that no deletion has to wait for the database."""
