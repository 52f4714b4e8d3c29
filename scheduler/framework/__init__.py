"""What actions and plugins stand on: sessions, statements, hooks and arguments."""
