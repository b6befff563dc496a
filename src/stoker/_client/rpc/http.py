"""The same requests as the body of an HTTP POST, one to a connection.

A web page in the user's browser can send a POST to this port too. Browsers mark those with Origin, and a page that has
pointed its own name at this machine also has that name in Host. Both are refused.
"""

import asyncio
import ipaddress
import socket
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

from stoker._abi.markup import decode


class Refused(Exception):
    def __init__(self, status: HTTPStatus, cause: str) -> None:
        super().__init__(cause)
        self.response = _response(status, "text/plain", f"{cause}\n".encode())


class Post(NamedTuple):
    headers: dict[str, str]  # by lower-case name
    body: bytes


async def read_post(reader: asyncio.StreamReader, first: bytes, most_bytes: int) -> Post:
    """`first` has been read already."""
    start, *lines = decode(first + await reader.readuntil(b"\r\n\r\n")).split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    if not start.startswith("POST "):
        raise Refused(HTTPStatus.FORBIDDEN, "This is a BOINC client's GUI RPC port. It takes only POST.")
    if "origin" in headers or not _is_this_machine(headers.get("host", "localhost")):
        raise Refused(HTTPStatus.FORBIDDEN, "Web pages may not use this port. Send no Origin, and an address as Host.")
    length = headers.get("content-length", "")
    if not length.isdecimal() or len(length) > 20 or int(length) > most_bytes:
        raise Refused(HTTPStatus.BAD_REQUEST, f"Give a Content-Length of at most {most_bytes}.")
    return Post(headers, await reader.readexactly(int(length)))


def response(reply: bytes) -> bytes:
    return _response(HTTPStatus.OK, "text/xml", reply)


def _response(status: HTTPStatus, kind: str, body: bytes) -> bytes:
    head = f"Content-Type: {kind}; charset=utf-8\r\nContent-Length: {len(body)}\r\nConnection: close\r\n"
    return f"HTTP/1.1 {status.value} {status.phrase}\r\n{head}\r\n".encode() + body


def _is_this_machine(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name in ("localhost", socket.gethostname().lower()) or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
