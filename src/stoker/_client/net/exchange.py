"""One exchange over HTTP, with its redirects. Of the client, only this imports aiohttp, which is slow to load.

A redirect keeps the method and the body, since projects move from http to https that way. It leads from https to http
only for a request that says it may.
"""

import asyncio
import contextlib
import email.utils
import http
import os
import ssl
import sys
import time
import urllib.request
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import aiohttp
from yarl import URL

from stoker import __version__
from stoker._client.context import Context
from stoker._client.host.platforms import native_platforms
from stoker._client.net.errors import BadAddress, TooLong, WebError
from stoker._client.net.proxies import Socks, proxy_for
from stoker._wire.records import CLIENT_VERSION

if TYPE_CHECKING:
    from stoker._client.net.web import Body

_MOST_REDIRECTS = 10
_LEAST_BYTES_PER_S = 10  # over the time that silence may last, as for the stock client
_KEEP_ALIVE_S = 2.0  # less than servers keep a connection, since a POST is not sent again if it meets a closed one
_PIECE_BYTES = 1 << 16


class Response:
    def __init__(self, response: aiohttp.ClientResponse, silence_s: float | None) -> None:
        self.status = response.status
        self.headers: Mapping[str, str] = response.headers
        self._response = response
        self._silence_s = silence_s
        self._waited_s, self._came_bytes = 0.0, 0  # since the pace was last found good

    @property
    def date(self) -> float | None:
        try:
            parts = email.utils.parsedate_tz(self.headers.get("Date", ""))
            return float(email.utils.mktime_tz(parts)) if parts else None
        except (ValueError, OverflowError):
            return None

    async def pieces(self, limit: int, unpack: bool = True) -> AsyncIterator[tuple[bytes, int]]:
        """The body, each piece with the number of bytes that crossed the network for it."""
        encoding = self.headers.get("Content-Encoding", "").strip().lower() if unpack else ""
        if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
            raise WebError("the answer is compressed in a way that was not asked for")
        unpacker = None if encoding in ("", "identity") else zlib.decompressobj(zlib.MAX_WBITS | 32)
        size = received = 0
        while data := await self._read():
            received += len(data)
            cost = len(data)
            for piece in _unpacked(unpacker, data) if unpacker else (data,):
                size += len(piece)
                if size > limit or received > 2 * limit + _PIECE_BYTES:  # packed filler may unpack to nothing
                    raise TooLong(limit)
                yield piece, cost
                cost = 0
                if unpacker:  # which makes many pieces of one read
                    await asyncio.sleep(0)
        if unpacker and received and not unpacker.eof:
            raise WebError("the answer was cut short")

    async def whole(self, limit: int) -> bytes:
        return b"".join([piece async for piece, _ in self.pieces(limit)])

    async def _read(self) -> bytes:
        began = time.monotonic()
        with _causes(self._response.url, self._silence_s):
            async with asyncio.timeout(self._silence_s):
                data = await self._response.content.read(_PIECE_BYTES)
        self._waited_s += time.monotonic() - began  # so the user's own limit on the rate does not count
        self._came_bytes += len(data)
        if data and self._silence_s and self._waited_s >= self._silence_s:
            if self._came_bytes < _LEAST_BYTES_PER_S * self._silence_s:
                raise WebError(f"{self._response.url.host} sent less than {_LEAST_BYTES_PER_S} bytes a second")
            self._waited_s, self._came_bytes = 0.0, 0
        return data


def _unpacked(unpacker: "zlib._Decompress", data: bytes) -> Iterator[bytes]:
    try:
        while not unpacker.eof:
            yield (piece := unpacker.decompress(data, _PIECE_BYTES))
            data = unpacker.unconsumed_tail
            if not data and len(piece) < _PIECE_BYTES:
                return
    except zlib.error:
        raise WebError("the answer's compression is broken") from None
    if data or unpacker.unused_data:
        raise WebError("the answer goes on after its compressed data")


class Connections:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._sessions: dict[Socks | None, aiohttp.ClientSession] = {}
        self._variables = urllib.request.getproxies_environment()
        self._tls = _own_authorities(context) or True  # aiohttp has loaded the system's, which take a megabyte

    @contextlib.asynccontextmanager
    async def open(
        self, address: str, headers: Mapping[str, str], body: "Body | None", public: bool
    ) -> AsyncGenerator[Response]:
        silence_s = max(self._context.options.http_transfer_timeout, 0) or None
        url = _checked(address)
        for _ in range(_MOST_REDIRECTS + 1):
            response = await self._send(url, headers, body, silence_s)
            try:
                if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
                    if response.status not in (200, 206):
                        raise WebError(f"{url.host} answered {_status(response.status)}", response.status)
                    yield Response(response, silence_s)
                    return
            finally:
                response.close()
            previous, url = url, _checked(response.headers["Location"], url)
            if (previous.scheme, url.scheme) == ("https", "http") and not public:
                raise WebError(f"{previous.host} redirects from https to http, which is not safe")
            body = None if response.status == 303 else body
        raise WebError(f"more than {_MOST_REDIRECTS} redirects")

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def _send(
        self, url: URL, headers: Mapping[str, str], body: "Body | None", silence_s: float | None
    ) -> aiohttp.ClientResponse:
        proxy = proxy_for(self._context, url, self._variables)
        if body:
            headers = {**headers, "Content-Length": str(body.size), "Content-Type": "application/x-www-form-urlencoded"}
        waiting = True

        def heard() -> None:
            if waiting and silence_s and not timeout.expired():
                timeout.reschedule(asyncio.get_running_loop().time() + silence_s)

        with _causes(url, silence_s):
            async with asyncio.timeout(silence_s) as timeout:
                try:
                    return await self._session(proxy if isinstance(proxy, Socks) else None).request(
                        "POST" if body else "GET",
                        url,
                        headers=headers,
                        data=_watched(body.pieces(), heard) if body else None,
                        proxy=proxy if isinstance(proxy, URL) else None,
                        allow_redirects=False,
                    )
                finally:
                    waiting = False

    def _session(self, socks: Socks | None) -> aiohttp.ClientSession:
        if socks not in self._sessions:
            if socks is None:
                connector = aiohttp.TCPConnector(ssl=self._tls, keepalive_timeout=_KEEP_ALIVE_S, limit=0)
            else:
                import aiohttp_socks

                connector = aiohttp_socks.ProxyConnector(
                    socks.host,
                    socks.port,
                    username=socks.user,
                    password=socks.password,
                    rdns=socks.remote_dns,
                    ssl=self._tls,
                    force_close=True,
                    limit=0,
                )
            version = ".".join(map(str, CLIENT_VERSION))
            agent = f"BOINC client ({native_platforms()[0]} {version}) stoker/{__version__}"
            self._sessions[socks] = aiohttp.ClientSession(
                connector=connector,
                headers={"User-Agent": agent, "Accept-Encoding": "gzip"},
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
                auto_decompress=False,
            )
        return self._sessions[socks]


def _own_authorities(context: Context) -> ssl.SSLContext | None:
    """The system's together with those of ca-bundle.crt, if there is one."""
    if not os.path.exists(bundle := context.folder.root / "ca-bundle.crt"):
        return None
    tls = ssl.create_default_context()
    try:
        tls.load_verify_locations(bundle)
    except OSError as error:
        context.log.alert(f"{bundle.name} is not used, as it cannot be read: {error.strerror}")
    return tls


async def _watched(pieces: AsyncGenerator[bytes], sent: Callable[[], None]) -> AsyncIterator[bytes]:
    async with contextlib.aclosing(pieces):
        async for piece in pieces:
            yield piece
            sent()


def _checked(address: str, base: URL | None = None) -> URL:
    what = "the address of a redirect" if base else "the address"
    try:
        url = base.join(URL(address)) if base else URL(address.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except (ValueError, IndexError):  # yarl raises the second for some misplaced brackets
        raise BadAddress(f"{what} is not valid") from None
    raise BadAddress(f"{what} is not an http or https one")


def _status(number: int) -> str:
    try:
        return f"HTTP {number} {http.HTTPStatus(number).phrase}"
    except ValueError:
        return f"HTTP {number}"


@contextlib.contextmanager
def _causes(url: URL, silence_s: float | None) -> Iterator[None]:
    """aiohttp's own texts quote the address, which may hold a password's hash."""
    try:
        yield
    except _socks_errors() as error:
        raise WebError(f"the SOCKS proxy failed: {error}") from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, EOFError, ValueError) as error:
        raise WebError(_cause(error, url.host or "", silence_s)) from None


def _socks_errors() -> tuple[type[Exception], ...]:
    """That library is loaded only when a SOCKS proxy is first used."""
    socks = sys.modules.get("aiohttp_socks")
    return (socks.ProxyError, socks.ProxyConnectionError, socks.ProxyTimeoutError) if socks else ()


def _cause(error: Exception, host: str, silence_s: float | None) -> str:
    match error:
        case TimeoutError(errno=None):
            return f"{host} was silent for {silence_s or 0:g} s"
        case aiohttp.ClientConnectorCertificateError(certificate_error=ssl.SSLCertVerificationError() as problem) | (
            ssl.SSLCertVerificationError() as problem
        ):
            return f"the certificate of {host} is not trusted: {problem.verify_message}"
        case aiohttp.ClientProxyConnectionError():
            return f"cannot connect to the proxy {error.host}: {_reason(error.os_error)}"
        case aiohttp.ClientConnectorError():
            return f"cannot connect to {error.host}: {_reason(error.os_error)}"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {_status(error.status)}"
        case aiohttp.ClientPayloadError():
            return "the answer was cut short"
        case aiohttp.ClientResponseError() | aiohttp.http.HttpProcessingError():
            return f"the answer of {host} is not HTTP"
        case ValueError():
            return "the address, or the proxy's, is not valid"
        case OSError(errno=int()):
            return f"the connection to {host} failed: {_reason(error)}"
    return f"{host} closed the connection"


def _reason(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({getattr(error, 'reason', None) or 'no reason given'})"
    return os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or "no address answered"
