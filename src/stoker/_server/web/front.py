"""What the handlers share."""

import ipaddress
from typing import NamedTuple

from aiohttp import web

from stoker._server.engine import Engine
from stoker._server.settings import Admission
from stoker._store import Site, Store


class Front(NamedTuple):
    site: Site
    store: Store
    engine: Engine
    url: str
    name: str
    admission: Admission
    secret: str
    behind_proxy: bool
    own_urls: list[str]  # that the dashboard answers under
    dashboard_token: str

    def address(self, request: web.Request) -> str:
        """The caller's. Of X-Forwarded-For only the last entry counts: the caller may have written the others."""
        if self.behind_proxy and (forwarded := request.headers.getall("X-Forwarded-For", None)):
            try:
                return str(ipaddress.ip_address(forwarded[-1].rpartition(",")[2].strip().partition("%")[0]))
            except ValueError:
                pass
        return request.remote or ""


def markup(body: str | bytes) -> web.Response:
    """The protocol's errors are HTTP 200 too."""
    data = body.encode() if isinstance(body, str) else body
    return web.Response(body=data, content_type="text/xml", charset="utf-8", headers={"Cache-Control": "no-store"})
