"""The HTTP JSON API for submitters, under /api/v1/."""

from aiohttp import web

from stoker._store import Site, Store


def routes(store: Store, site: Site) -> list[web.RouteDef]:
    return []
