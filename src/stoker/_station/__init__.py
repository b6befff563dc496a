"""This machine as `run` and `client` both hold it, and the socket through which other commands ask about it."""
