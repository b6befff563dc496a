"""The driver double."""
