"""Takes a data directory over from the stock client, and hands it back."""

from stoker._client.takeover.projects import project_markup

__all__ = ["project_markup"]
