"""The HTTP side of a project: what BOINC clients call, the page that volunteers read, and the mount of the API."""

from stoker._server.web.front import Front
from stoker._server.web.routes import answering

__all__ = ["Front", "answering"]
