"""All the apps that run."""

from collections.abc import Sequence

from stoker._client.apps.app import App
from stoker._client.apps.endings import Ending
from stoker._client.apps.task import Listener
from stoker._client.context import Context
from stoker._client.host import HostFacts
from stoker._client.state import Project
from stoker._model.devices import Device
from stoker._runner import Runner
from stoker._wire.records import AppVersion, Result


class Apps:
    def __init__(self, context: Context, runner: Runner, host: HostFacts, listener: Listener) -> None:
        self.cpu_s = 0.0

    def recover(self) -> list[tuple[Project, Result, Ending]]:
        raise NotImplementedError

    def start(
        self, project: Project, result: Result, version: AppVersion, cards: Sequence[Device], afresh: bool
    ) -> App:
        raise NotImplementedError

    def poll(self, network_suspended: bool, ram_limit_bytes: int) -> None: ...
    def throttle(self, percent: float) -> None: ...
    def trickle_down(self, project: Project, result: Result, text: str) -> None: ...
    async def conclude(self, project: Project, result: Result, status: int, message: str | None) -> None: ...
    def clear_slot(self, number: int) -> None: ...
