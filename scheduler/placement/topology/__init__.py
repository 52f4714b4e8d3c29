"""A job's network rules: how far apart its pods may be, and which other groups it keeps away from."""
