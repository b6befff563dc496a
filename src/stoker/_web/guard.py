"""Who may ask.

A foreign Host header is refused, so that another site cannot point its own name at this port. A request that another
site's page made is refused, but for a link that the user followed. What is private needs a token as well, in a Bearer
header: a browser never adds that by itself.
"""

import hmac
import ipaddress
from collections.abc import Awaitable, Callable, Iterable

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

Admits = Callable[[str], Awaitable[bool]]


def only(token: str) -> Admits:
    async def admits(given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), token.encode())

    return admits


class Guard:
    def __init__(self, admits: Admits, urls: Iterable[str] = ()) -> None:
        """`urls` are those that the pages are known by, besides localhost and this machine's addresses."""
        self._admits = admits
        known = [URL(url) for url in urls]
        self._names = {"localhost", *(url.raw_host for url in known)}
        self._origins = {str(url.origin()) for url in known}

    def public(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            self._check_source(request)
            return await handler(request)

        return guarded

    def private(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not await self._admits(token.strip()):
                text = "This needs the token, in the header `Authorization: Bearer TOKEN`.\n"
                raise web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})
            return await handler(request)

        return self.public(guarded)

    def _check_source(self, request: web.Request) -> None:
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if not self._is_ours(host, request):
            raise web.HTTPForbidden(text="The Host header names another site. Use the address that stoker printed.\n")
        followed_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
        by_other_page = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        other_origin = origin is not None and origin not in (f"http://{host}", f"https://{host}", *self._origins)
        if other_origin or (by_other_page and not followed_link):
            raise web.HTTPForbidden(text="Requests from other sites are refused.\n")

    def _is_ours(self, host: str, request: web.Request) -> bool:
        """Beyond loopback any numeric address is taken: a container or a router may have rewritten ours."""
        try:
            name = URL(f"http://{host}").raw_host or ""
            if name in self._names:
                return True
            reached = request.get_extra_info("sockname", ("127.0.0.1",))[0]
            return ipaddress.ip_address(name).is_loopback or not ipaddress.ip_address(reached).is_loopback
        except ValueError:
            return False
