"""Who may connect, the password, and how fast a party may ask.

A peer on this machine may always connect. Another needs `allow_remote_gui_rpc` or a line in remote_hosts.cfg, and there
must be a password. An empty password asks no login of local peers, as with the stock client. A party that keeps
guessing is made to wait, and is not refused, so that another user of this machine cannot lock the owner out.
"""

import asyncio
import hashlib
import hmac
import math
import secrets
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass

from stoker._abi.markup import leaves
from stoker._client.context import Context
from stoker._client.rpc.saving import save
from stoker._input.text import decode
from stoker._model.allowance import Allowance, origin
from stoker._model.errors import StateError
from stoker._system.pace import Pace

LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}

_PASSWORD_FILE, _HOSTS_FILE = "gui_rpc_auth.cfg", "remote_hosts.cfg"
_PASSWORD_BYTES = 255  # the stock tools read no more of the file
_HOSTS_KEPT_S = 60.0
_MOST_SIGNERS = 1000
# From one party: so many at once, and then one every so many seconds.
_REQUESTS, _GUESSES = (10_000, 0.001), (30, 0.5)


@dataclass(slots=True)
class _Signer:
    salt: str
    seqno: int = 0


class Access:
    def __init__(self, context: Context) -> None:
        """Makes the password if there is none. Raises StateError if it cannot be had."""
        self._context = context
        self._password = self._read_password()
        self._signers: dict[str, _Signer] = {}
        self._pace, self._guesses = Pace(*_REQUESTS), Allowance(*_GUESSES)
        self._listed: frozenset[str] = frozenset()
        self._listed_at = -math.inf
        self._resolving = asyncio.Lock()
        if not self._password:
            context.log.alert(
                f"{_PASSWORD_FILE} is empty, so every user of this computer can control the client. "
                "Put a password in it, and restart."
            )

    @property
    def needs_login(self) -> bool:
        return bool(self._password)

    def allows_remote(self) -> bool:
        wanted = self._context.options.allow_remote_gui_rpc or bool(self._listed_names())
        if wanted and not self._password:
            self._context.log.alert(f"Remote access is off, because {_PASSWORD_FILE} holds no password.")
        return wanted and self.needs_login

    async def admits_remote(self, address: str) -> bool:
        if not self._password:
            return False
        return self._context.options.allow_remote_gui_rpc or address.partition("%")[0] in await self._addresses()

    async def turn(self, address: str, logged_in: bool) -> None:
        """Those who have logged in do not wait behind those who have not."""
        await self._pace.turn((origin(address), logged_in))

    async def proves(self, address: str, digest: str, before: str, after: bytes = b"") -> bool:
        """Whether it is the MD5 of the password between those two."""
        party = origin(address)
        while wait_s := self._guesses.wait_s(time.monotonic(), party):
            await asyncio.sleep(wait_s)
        right = hashlib.md5(before.encode() + self._password + after).hexdigest()
        if not (proven := hmac.compare_digest(right.encode(), digest.encode())):
            self._guesses.spend(time.monotonic(), party)
        return proven

    def new_signer(self) -> str:
        """Over HTTP there is no connection to log in on, so a tool signs each request."""
        if len(self._signers) >= _MOST_SIGNERS:
            del self._signers[min(self._signers, key=lambda key: self._signers[key].seqno > 0)]
        key, signer = str(secrets.randbits(31)), _Signer(secrets.token_hex(16))
        self._signers[key] = signer
        return leaves(auth_id=key, auth_salt=signer.salt)

    async def is_signed(self, address: str, headers: Mapping[str, str], body: bytes) -> bool:
        signer, seqno = self._signers.get(headers.get("auth-id", "")), headers.get("auth-seqno", "")
        if signer is None or not seqno.isdecimal() or len(seqno) > 20:
            return False
        proven = await self.proves(address, headers.get("auth-hash", ""), seqno, signer.salt.encode() + body)
        if signed := proven and int(seqno) > signer.seqno:  # only now, as a copy may have been waiting too
            signer.seqno = int(seqno)
        return signed

    def _read_password(self) -> bytes:
        path = self._context.folder.root / _PASSWORD_FILE
        try:
            try:
                with path.open("rb") as file:
                    return file.readline(_PASSWORD_BYTES).strip()
            except FileNotFoundError:
                save(path, password := secrets.token_hex(16).encode(), new_mode=0o600)
                return password
        except OSError as error:
            raise StateError(
                f"Cannot use the password file {path}: {error.strerror}. "
                "Let this user read it, or delete it to have a new password made."
            ) from None

    def _listed_names(self) -> list[str]:
        try:
            text = decode((self._context.folder.root / _HOSTS_FILE).read_bytes())
        except FileNotFoundError:
            return []
        except OSError as error:
            self._context.log.alert(f"Cannot read {_HOSTS_FILE}: {error.strerror}. No host in it may connect.")
            return []
        if text is None:
            self._context.log.alert(f"{_HOSTS_FILE} is not text, so no host in it may connect. Save it in UTF-8.")
            return []
        return [name for name in map(str.strip, text.splitlines()) if name and name[0] not in "#;"]

    async def _addresses(self) -> frozenset[str]:
        """Looked up again now and then, since a listed name may move."""
        async with self._resolving:
            if time.monotonic() > self._listed_at + _HOSTS_KEPT_S:
                self._listed = frozenset([each for name in self._listed_names() for each in await self._resolve(name)])
                self._listed_at = time.monotonic()
        return self._listed

    async def _resolve(self, name: str) -> list[str]:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
        except (OSError, ValueError):
            self._context.log.alert(f"Cannot find the address of {name}, which {_HOSTS_FILE} lists.", topic=name)
            return []
        self._context.log.settle(name)
        return [str(address[0]) for *_, address in found]
