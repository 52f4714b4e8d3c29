"""The engine on files, with no cluster or database: simulate and replay."""
