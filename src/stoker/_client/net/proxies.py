"""Which proxy a call goes through: that of cc_config.xml, else the one set by GUI RPC, else the environment's."""

from collections.abc import Mapping
from typing import NamedTuple

from yarl import URL

from stoker._client.context import Context
from stoker._client.net.errors import WebError
from stoker._settings.records import Proxy

_SOCKS_PORT = 1080


class Socks(NamedTuple):
    host: str
    port: int
    user: str | None
    password: str | None
    remote_dns: bool


def proxy_for(context: Context, url: URL, variables: Mapping[str, str]) -> URL | Socks | None:
    """An address stands for an HTTP proxy, and holds the user's name and password. `variables` are by scheme."""
    try:
        for settings in (context.options.proxy, context.state.proxy):
            if settings and (proxy := _configured(settings)):
                return None if _exempt(url, settings.no_proxy) else proxy
        return _inherited(url, variables)
    except (ValueError, IndexError):
        raise WebError("the proxy's address is not valid") from None


def _configured(proxy: Proxy) -> URL | Socks | None:
    if proxy.use_http_proxy and proxy.http_server_name:
        address = _address(proxy.http_server_name)
        address = address.with_port(address.explicit_port or proxy.http_server_port)
        if proxy.http_user_name:
            return address.with_user(proxy.http_user_name).with_password(proxy.http_user_passwd)
        return address
    if proxy.use_socks_proxy and proxy.socks_server_name:
        if not 0 < proxy.socks_server_port < 1 << 16:
            raise ValueError
        login = proxy.socks5_user_name or None, proxy.socks5_user_passwd or None
        return Socks(proxy.socks_server_name, proxy.socks_server_port, *login, proxy.socks5_remote_dns)
    return None


def _inherited(url: URL, variables: Mapping[str, str]) -> URL | Socks | None:
    value = variables.get(url.scheme) or variables.get("all")
    if not value or _exempt(url, variables.get("no", "")):
        return None
    proxy = _address(value)
    if proxy.scheme in ("socks5", "socks5h"):
        return Socks(proxy.host or "", proxy.port or _SOCKS_PORT, proxy.user, proxy.password, proxy.scheme == "socks5h")
    if proxy.scheme not in ("http", "https"):
        raise WebError(f"the environment names a {proxy.scheme} proxy; only HTTP and SOCKS5 proxies can be used")
    return proxy


def _address(text: str) -> URL:
    url = URL(text if "://" in text else f"http://{text}")
    if not url.host:
        raise ValueError
    return url


def _exempt(url: URL, no_proxy: str) -> bool:
    """An entry names a host and all below it, with or without a port. The Manager's users also write whole URLs."""
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.rpartition("://")[2].partition("/")[0].lstrip("*.")
        hosts = (f".{url.host}", f".{url.host_subcomponent}:{url.port}")
        if entry == "*" or any(host.endswith(f".{name}") for host in hosts):
            return True
    return False
