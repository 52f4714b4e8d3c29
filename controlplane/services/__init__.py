"""The only write path, for forms, the admin and REST alike."""
