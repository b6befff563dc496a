"""A plan class's Python code. It runs in the server, in a thread that a call does not wait long for."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from stoker._model.release import Function
from stoker._server.judging.code import load
from stoker._store import Blobs

_PATIENCE_S = 2.0


class PlugIn:
    def __init__(self, function: Function, blobs: Blobs) -> None:
        self._function, self._blobs = function, blobs
        self._loaded: Callable[..., object] | None = None
        self._overdue: Future[object] | None = None

    def __call__(self, host: dict[str, Any], usage: dict[str, Any]) -> object:
        if self._overdue is None or self._overdue.done():
            answer: Future[object] = Future()
            thread = threading.Thread(target=self._run, args=(answer, host, usage), name="plug-in", daemon=True)
            thread.start()
            thread.join(_PATIENCE_S)
            if answer.done():
                return answer.result()
            self._overdue = answer
        raise TimeoutError(f"it did not answer in {_PATIENCE_S:g} s")

    def _run(self, answer: Future[object], *arguments: object) -> None:
        try:
            if self._loaded is None:
                source = b"".join(self._blobs.read(f"code/{self._function.source.sha256}"))
                self._loaded = load(self._function.name, source)
            answer.set_result(self._loaded(*arguments))
        except BaseException as error:
            answer.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))
