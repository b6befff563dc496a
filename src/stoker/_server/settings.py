"""What a server is told. A flag that is given is remembered; one that is left out keeps its last value.

The project's name, its URL and who may join are in the database, for all of its servers. Where one listens is in
its own folder.
"""

import re
from enum import StrEnum
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from stoker._model.allowance import is_loopback
from stoker._model.errors import InputError, StateError
from stoker._store import Database, Site, get_setting, set_setting
from stoker._system.files import write_whole

_FILE = "server.json"
_SHARED = {"name": "project_name", "url": "chosen_url", "accounts": "accounts"}
_LONGEST_URL = 150  # stock clients keep 255 bytes of a file's URL
_URL = re.compile(r"https?://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?/((?!\.+/)[\w.~-]+/)*", re.ASCII)


class Admission(StrEnum):
    OPEN = "open"
    INVITE = "invite"
    CLOSED = "closed"


class Settings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    host: str = "127.0.0.1"
    port: int = 8000  # 0 is any free one
    url: str = ""  # the public one; if empty, it follows from the host and the port
    name: str = ""
    accounts: Admission | None = None
    tls_cert: str = ""
    tls_key: str = ""
    behind_proxy: bool = False

    def is_private(self, url: str) -> bool:
        return is_loopback(self.host) and is_loopback(urlsplit(url).hostname or "") and not self.behind_proxy

    def admission(self, url: str) -> Admission:
        return self.accounts or (Admission.OPEN if self.is_private(url) else Admission.INVITE)


def public_url(text: str) -> str:
    """As a client would write it. Raises ValueError."""
    parts = urlsplit(text)
    url = parts._replace(netloc=parts.netloc.lower(), path=f"{parts.path.rstrip('/')}/").geturl()
    if not _URL.fullmatch(url) or parts.port == 0 or parts.hostname in ("0.0.0.0", "::"):
        raise ValueError("write the address that volunteers use, as in https://example.org/project/")
    if len(url) > _LONGEST_URL:
        raise ValueError(f"BOINC clients need it to have at most {_LONGEST_URL} characters")
    return url


def recall(site: Site, given: dict[str, object]) -> Settings:
    path = site.layout.root / _FILE
    with site.connect() as db:
        shared = {field: value for field, name in _SHARED.items() if (value := get_setting(db, name))}
    try:
        local = msgspec.json.decode(path.read_bytes(), type=Settings) if path.exists() else Settings()
    except msgspec.DecodeError as error:
        raise StateError(f"Cannot read {path}: {error}. Delete it, and give the flags again.") from None
    settings = msgspec.convert(asdict(local) | shared | given, Settings)
    if not settings.tls_cert and not given.get("tls_key"):
        return replace(settings, tls_key="")
    if not (settings.tls_cert and settings.tls_key):
        raise InputError("Give --tls-cert and --tls-key together.")
    return settings


def remember(site: Site, db: Database, settings: Settings) -> None:
    for field, name in _SHARED.items():
        if (value := getattr(settings, field)) or field == "url":
            set_setting(db, name, value)
    local = replace(settings, name="", url="", accounts=None)
    write_whole(site.layout.root / _FILE, msgspec.json.format(msgspec.json.encode(local)) + b"\n")
