"""What an operation works with."""

from typing import NamedTuple

from stoker._client.host import Disk, HostFacts
from stoker._client.net.transfers import Transfers
from stoker._client.net.web import Web


class Parts(NamedTuple):
    web: Web
    host: HostFacts
    disk: Disk
    transfers: Transfers
