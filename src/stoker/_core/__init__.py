"""The scheduler: events in, commands with reasons out. It reads no clock, file or environment."""

from stoker._core.host import Host

__all__ = ["Host"]
