"""The scheduler: events in, commands with reasons out. It reads no clock, file or environment."""
