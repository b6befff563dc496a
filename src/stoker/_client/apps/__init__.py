"""Runs unmodified BOINC apps."""

from stoker._client.apps.app import App
from stoker._client.apps.apps import Apps
from stoker._client.apps.endings import Ending
from stoker._client.apps.task import Listener

__all__ = ["App", "Apps", "Ending", "Listener"]
