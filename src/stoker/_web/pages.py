"""The page shell and its files, from the wheel. A page may load nothing from elsewhere, and run nothing inline."""

import functools
import hashlib
from html import escape
from importlib import resources

from aiohttp import web

from stoker._web.guard import Guard

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none';"
        " form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_SHELL = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="static/icon.svg">
{sheets}<script src="static/theme.js"></script>
<script type="module" src="static/{script}"></script>
</head>
<body><noscript>The dashboard needs JavaScript.</noscript></body>
</html>
"""


def page_routes(guard: Guard, base: str, name: str, title: str) -> list[web.RouteDef]:
    """The shell at `base`/, which runs static/`name`.js, with static/`name`.css if there is one."""
    sheets = [sheet for sheet in ("style.css", f"{name}.css") if sheet in _files()]
    links = "".join(f'<link rel="stylesheet" href="static/{sheet}">\n' for sheet in sheets)
    text = _SHELL.format(title=escape(title), sheets=links, script=f"{name}.js").encode(errors="replace")

    async def shell(request: web.Request) -> web.Response:
        return web.Response(body=text, content_type="text/html", charset="utf-8", headers=HEADERS)

    return [web.get(f"{base}/", guard.public(shell)), web.get(f"{base}/static/{{name}}", guard.public(static))]


async def static(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    if (body := _files().get(name)) is None:
        raise web.HTTPNotFound
    tag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
    headers = HEADERS | {"Cache-Control": "no-cache", "ETag": tag}
    if request.headers.get("If-None-Match") == tag:
        return web.Response(status=304, headers=headers)
    return web.Response(body=body, content_type=_TYPES[name.rpartition(".")[2]], charset="utf-8", headers=headers)


async def health(request: web.Request) -> web.Response:
    return web.Response(text="ok\n", headers=HEADERS)


@functools.cache
def _files() -> dict[str, bytes]:
    folder = resources.files("stoker._web") / "static"
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name.rpartition(".")[2] in _TYPES}
