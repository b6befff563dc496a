"""Finds the machine's cards, follows their state, and tells a task which of them it may see."""

from stoker._devices.host import has_sysfs_cards
from stoker._devices.limits import Limits
from stoker._devices.monitor import Monitor
from stoker._devices.visibility import visibility

__all__ = ["Limits", "Monitor", "has_sysfs_cards", "visibility"]
