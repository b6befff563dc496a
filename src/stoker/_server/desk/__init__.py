"""What a submitter may ask of a project. The command line reaches it directly, and the HTTP API stands before it."""

from stoker._server.desk.desk import Desk

__all__ = ["Desk"]
