"""HTTP on loopback, and the ways in which an answer can go wrong."""

import contextlib
import dataclasses
import socket
import threading
import time
import traceback
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ENDLESS_SECONDS = 60
_ENDLESS_BYTES = 2 << 30


@dataclasses.dataclass
class Call:
    """One HTTP request, as it arrived."""

    method: str
    target: str
    headers: Message
    body: bytes = b""
    kind: str = ""
    time: float = dataclasses.field(default_factory=time.time)


@dataclasses.dataclass(frozen=True)
class Answer:
    body: bytes = b""
    status: int = 200
    headers: dict[str, str] = dataclasses.field(default_factory=dict)
    cut_at: int | None = None  # hang up after this many bytes of the body
    hold: threading.Event | None = None  # with `cut_at`: wait there for the event, then send the rest
    endless: bool = False


def cut_short(after_bytes):
    return lambda answer: dataclasses.replace(answer, cut_at=after_bytes)


def stalled(after_bytes, until):
    """A shorter answer is left alone: it would be whole, and the client's next request would wait behind it."""

    def stall(answer):
        return dataclasses.replace(answer, cut_at=after_bytes, hold=until) if len(answer.body) > after_bytes else answer

    return stall


def endless(answer):
    """The first half of the body, and then filler for as long as the client listens."""
    return dataclasses.replace(answer, body=answer.body[: len(answer.body) // 2], endless=True)


def wrong_bytes(answer):
    return dataclasses.replace(answer, body=bytes(byte ^ 1 for byte in answer.body))


def edited(old, new):
    def change(answer):
        assert old.encode() in answer.body, f"the answer has no {old!r}"
        return dataclasses.replace(answer, body=answer.body.replace(old.encode(), new.encode()))

    return change


class Server(ThreadingHTTPServer):
    """`site.room_for(call)` says how much of a body to read, and `site.answer(call)` what to send, if anything."""

    request_queue_size = 64

    def __init__(self, site, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.site = site
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.closed = threading.Event()
        self.bugs = []
        self.connections = set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request, client_address):
        self.bugs.append(traceback.format_exc())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with contextlib.suppress(OSError):  # the client hung up, or refused the certificate
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *_):
        pass

    def do_GET(self):
        call = Call(self.command, self.path, self.headers)
        if call.method == "POST" and "Content-Length" not in self.headers:
            return self.send_error(411)
        length = int(self.headers.get("Content-Length", 0))
        call.body = self.rfile.read(self.server.site.room_for(call, length))
        answer = self.server.site.answer(call)
        if len(call.body) < length:
            self.close_connection = True
            return None
        return self._send(answer)

    do_POST = do_GET

    def _send(self, answer):
        self.send_response(answer.status)
        framing = {"Connection": "close"} if answer.endless else {"Content-Length": str(len(answer.body))}
        for name, value in (framing | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body[: answer.cut_at])
        if answer.hold:
            while not (answer.hold.wait(0.05) or self.server.closed.is_set()):
                pass
            self.wfile.write(answer.body[answer.cut_at :])
        elif answer.cut_at is not None:
            self.close_connection = True
        elif answer.endless:
            self._send_filler()

    def _send_filler(self):
        filler, give_up_at = b"<filler/>\n" * 6400, time.monotonic() + _ENDLESS_SECONDS
        for _ in range(_ENDLESS_BYTES // len(filler)):
            if time.monotonic() > give_up_at:
                return
            self.wfile.write(filler)
