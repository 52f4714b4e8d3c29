"""The certificates that admission serves with, and where they are kept."""
