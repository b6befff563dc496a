"""The HTTP JSON API for submitters, under /api/v1/."""

from stoker._server.api.serving import routes

__all__ = ["routes"]
