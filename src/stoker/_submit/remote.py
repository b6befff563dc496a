"""A project's desk, reached through its HTTP API. The token goes to the URL that was named, and never on to another."""

import contextlib
import http.client
import itertools
import os
import re
import ssl
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from stoker._model.allowance import is_loopback
from stoker._model.batch import JobState, NewJob
from stoker._model.errors import InputError, StateError
from stoker._server.desk import records as r
from stoker._store.blobs import CHUNK_BYTES
from stoker._submit.place import UnreachableError
from stoker._wire.urls import url_problem

T = TypeVar("T")

_PATIENCE_S = 600.0  # a batch of millions takes minutes to store
_LONGEST_ANSWER_BYTES = 256 << 20
_CUTS = ConnectionResetError, BrokenPipeError, ssl.SSLEOFError, http.client.IncompleteRead


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        return None


class Remote:
    def __init__(self, url: str, token: str) -> None:
        if url_problem(url) or not url.isascii() or re.search(r"[?#@ ]", url):
            raise InputError(f"`{url}` will not do as a project's URL. Write one such as https://example.org/project/")
        if not re.fullmatch(r"[!-~]+", token := token.strip()):
            raise InputError(
                f"{url} needs a token, in STOKER_TOKEN or with --token. `stoker token create NAME --dir DIR` makes one"
                " on the project's machine."
            )
        self.url, self._token = f"{url.rstrip('/')}/", token
        is_here = is_loopback(urlsplit(url).hostname or "")
        self.is_open_to_eavesdroppers = urlsplit(url).scheme == "http" and not is_here
        self._opener = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler({} if is_here else None))

    def about(self) -> r.About:
        return self._ask("GET", "project", r.About)

    def announce(self, announcement: r.Announcement) -> r.Finished:
        return self._ask("POST", "announcements", r.Finished, announcement)

    def missing(self, files: r.FileKeys) -> r.FileKeys:
        return self._ask("POST", "files/missing", r.FileKeys, files)

    def upload(self, key: str, path: Path) -> None:
        with path.open("rb") as file, self._call("PUT", f"files/{key}", file, "application/octet-stream"):
            pass

    def publish(self, submission: r.Submission, jobs: Iterable[NewJob]) -> r.Receipt:
        encode = msgspec.json.Encoder().encode
        with tempfile.TemporaryFile() as file:
            file.write(encode(submission) + b"\n")
            file.writelines(encode(job) + b"\n" for job in jobs)
            file.seek(0)
            with self._call("POST", "batches", file, "application/x-ndjson") as answer:
                return self._decoded(answer, r.Receipt)

    def batches(self) -> list[r.Status]:
        return self._ask("GET", "batches", list[r.Status])

    def status(self, batch: str) -> r.Status:
        return self._ask("GET", _batch(batch), r.Status)

    def jobs(self, batch: str, state: JobState | None = None, after: int = 0, limit: int = r.PAGE) -> r.JobPage:
        query = urlencode({"after": after, "limit": limit} | ({"state": state} if state else {}))
        return self._ask("GET", f"{_batch(batch)}/jobs?{query}", r.JobPage)

    def output(self, job: int, name: str) -> Iterator[bytes]:
        return self._download(f"jobs/{job}/outputs/{quote(name)}")

    def log(self, job: int, stream: r.Stream) -> Iterator[bytes]:
        return self._download(f"jobs/{job}/logs/{stream}")

    def cancel(self, batch: str, cancellation: r.Cancellation) -> r.Count:
        return self._ask("POST", f"{_batch(batch)}/cancel", r.Count, cancellation)

    def set_priority(self, batch: str, new: r.NewPriority) -> r.Status:
        return self._ask("PUT", f"{_batch(batch)}/priority", r.Status, new)

    def signatures(self) -> r.Signatures:
        return self._ask("GET", "key/signatures", r.Signatures)

    def rotate(self, rotation: r.Rotation) -> r.About:
        return self._ask("PUT", "key", r.About, rotation)

    def _ask(self, method: str, path: str, kind: type[T], body: object = None) -> T:
        with self._call(method, path, None if body is None else msgspec.json.encode(body)) as answer:
            return self._decoded(answer, kind)

    def _decoded(self, answer: http.client.HTTPResponse, kind: type[T]) -> T:
        most_chunks = _LONGEST_ANSWER_BYTES // CHUNK_BYTES
        try:
            return msgspec.json.decode(b"".join(itertools.islice(_chunks(answer), most_chunks)), type=kind)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise StateError(f"{self.url} does not answer as a stoker project does: {error}.") from None

    def _download(self, path: str) -> Iterator[bytes]:
        with self._call("GET", path) as answer:
            yield from _chunks(answer)

    @contextlib.contextmanager
    def _call(
        self, method: str, path: str, body: bytes | IO[bytes] | None = None, kind: str = "application/json"
    ) -> Iterator[http.client.HTTPResponse]:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        if not isinstance(body, bytes | None):
            headers["Content-Length"] = str(os.fstat(body.fileno()).st_size)
        request = urllib.request.Request(f"{self.url}api/v1/{path}", body, headers, method=method)
        try:
            with self._opener.open(request, timeout=_PATIENCE_S) as answer:
                yield answer
        except urllib.error.HTTPError as error:
            with error:
                raise self._refusal(error) from None
        except (OSError, http.client.HTTPException) as error:
            if isinstance(cause := getattr(error, "reason", error), _CUTS):
                raise UnreachableError(
                    f"The connection to {self.url} was cut. It is safe to run the same command again."
                ) from None
            raise UnreachableError(f"Cannot reach {self.url}: {getattr(cause, 'strerror', None) or cause}.") from None

    def _refusal(self, error: urllib.error.HTTPError) -> Exception:
        try:
            words = msgspec.json.decode(error.read(CHUNK_BYTES), type=r.Problem).error
        except (msgspec.DecodeError, UnicodeError, OSError, http.client.HTTPException):
            words = None
        if error.code >= 500:
            return UnreachableError(words or f"{self.url} answered HTTP {error.code}. Try again later.")
        onward = f", which leads to {error.headers['Location']}" if "Location" in error.headers else ""
        return InputError(words or f"{self.url} answered HTTP {error.code}{onward}. Is it the project's URL?")


def _chunks(answer: http.client.HTTPResponse) -> Iterator[bytes]:
    yield from iter(lambda: answer.read(CHUNK_BYTES), b"")
    if answer.length:  # read in pieces, a body that is shorter than its Content-Length just ends
        raise http.client.IncompleteRead(b"")


def _batch(name: str) -> str:
    return f"batches/{quote(name, safe='', errors='replace')}"
