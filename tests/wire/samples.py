"""Exchanges with a stock 8.3.0 server, by their numbers."""

from pathlib import Path


def captured(number):
    """The body of the reply."""
    (path,) = (Path(__file__).parents[1] / "samples" / "wire").glob(f"{number}-*.reply.http")
    return path.read_bytes().partition(b"\r\n\r\n")[2]
