"""The Django apps, with their tables and migrations, and the backup."""
