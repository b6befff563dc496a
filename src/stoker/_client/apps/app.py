"""One start of a task."""

from stoker._client.apps.endings import Ending
from stoker._client.controls import Live
from stoker._model.work import Progress
from stoker._wire.records import File


class App:
    async def run(self) -> Ending:
        raise NotImplementedError

    def suspend(self) -> None: ...
    def resume(self) -> None: ...
    def quit(self) -> None: ...
    def abort(self) -> None: ...
    def kill(self) -> None: ...
    def trickle_down(self, text: str) -> None: ...
    def upload_done(self, file: File, status: int) -> None: ...
    def reread(self) -> None: ...

    def live(self) -> Live | None:
        raise NotImplementedError

    @property
    def progress(self) -> Progress:
        raise NotImplementedError
