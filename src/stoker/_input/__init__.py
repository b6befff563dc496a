"""What all readers of files that people write have in common."""
