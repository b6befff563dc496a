"""Where a server listens, and the proof that its public URL leads there."""

import errno
import hashlib
import ipaddress
import os
import secrets
import socket
import ssl

import aiohttp

from stoker._model.errors import InputError, StateError
from stoker._server.gate import bounded
from stoker._server.settings import Settings
from stoker._system.interfaces import outward_address
from stoker._system.listener import listening_at

PROOF_PAGE = "self_test"
_PROOF_S = 10
_DEAF_PEER_S = 300


def listen(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.port
    try:
        listener = listening_at(host, port)
    except (socket.gaierror, ValueError):
        raise InputError(f"--host `{host}` is not an address. Use 0.0.0.0 for all of this machine's.") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StateError(f"Port {port} is in use on {host}. Stop what has it, or choose another --port.") from None
        mend = "--host must be one of this machine's addresses" if port >= 1024 else "try a --port from 1024 up"
        raise InputError(f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}; {mend}.") from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # inherited by each connection: it ends one whose peer stops reading
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _DEAF_PEER_S * 1000)
    return bounded(listener, is_plain=not settings.tls_cert)


def tls(settings: Settings) -> ssl.SSLContext | None:
    if not settings.tls_cert:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        cause = "they must be a matching pair, in PEM, with no passphrase"
        cause = cause if isinstance(error, ssl.SSLError) else str(error.strerror)
        raise InputError(f"Cannot use {settings.tls_cert} with {settings.tls_key}: {cause}.") from None
    return context


def own_url(settings: Settings, listener: socket.socket) -> str:
    bound, port = listener.getsockname()[:2]
    host = outward_address() if ipaddress.ip_address(bound).is_unspecified else settings.host.lower()
    return f"{'https' if settings.tls_cert else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/"


def proof(secret: str, nonce: str) -> str:
    """Any server of the project can give it, so it holds behind a load balancer too."""
    return hashlib.sha256(f"{secret} {nonce}".encode(errors="replace")).hexdigest()


async def url_fault(url: str, secret: str) -> str | None:
    """Why the URL does not lead to this project, as a clause."""
    expected = proof(secret, nonce := secrets.token_hex(8)).encode()
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_PROOF_S)) as session,
            session.get(url + PROOF_PAGE, params={"nonce": nonce}, allow_redirects=False) as answer,
        ):
            if answer.status != 200:
                onward = f", which leads to {answer.headers['Location']}" if "Location" in answer.headers else ""
                return f"the answer was HTTP {answer.status}{onward}"
            body = b""
            while len(body) <= len(expected) and (more := await answer.content.readany()):
                body += more
            return None if body == expected else "the answer came from something else"
    except TimeoutError:
        return f"no answer came in {_PROOF_S} s"
    except aiohttp.ClientConnectorCertificateError as error:
        return f"its certificate is not trusted ({getattr(error.certificate_error, 'verify_message', error)})"
    except aiohttp.ClientSSLError:
        return "what answers there does not speak HTTPS"
    except aiohttp.ClientConnectorDNSError:
        return "its host name is not known"
    except aiohttp.ClientConnectorError as error:
        return f"no connection could be made ({os.strerror(error.errno) if error.errno else error.os_error})"
    except aiohttp.ClientError:
        return "what answers there does not speak plain HTTP" if url.startswith("http:") else "the answer was not HTTP"
