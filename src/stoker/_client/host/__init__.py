"""This machine, as projects, apps and tools are told of it."""

from stoker._client.host.disk import Disk, DiskUsage
from stoker._client.host.facts import HostFacts

__all__ = ["Disk", "DiskUsage", "HostFacts"]
