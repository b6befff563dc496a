"""Who may make an account or log in, and how often they may try.

Failures are limited for each address and for each account. An account that is being guessed at is still open to an
address that has not itself got it wrong, so a stranger cannot lock its owner out. Tries that succeed are limited too,
since each costs a slow hash, except from this machine.
"""

import asyncio
import contextlib
import logging
import math
import re
import time
from collections.abc import AsyncIterator, Callable

from stoker._abi.markup import escape
from stoker._model.allowance import Allowance, is_loopback, origin
from stoker._server import passwords
from stoker._server.settings import Admission
from stoker._store import ConstraintError, Database, Store, accounts
from stoker._wire.accounts import AccountError

_HASHES_AT_ONCE = 2
_MOST_WAITING = 1000
_LONGEST_NAME_BYTES = 200
_FIELD_BYTES = 255  # a stock client drops a name that is longer than this as it is sent
# So many at once, and then one every so many seconds.
_TRIES, _FAILURES_FROM, _FAILURES_ON, _FAILURES_FROM_ON = (100, 10), (20, 10), (10, 60), (3, 300)
_EMAIL = re.compile(r"[^@\s]{1,100}@[^@\s]{1,150}")
_PASSWORD_HASH = re.compile("[0-9a-f]{32}")
_NAME_AND_CODE = re.compile("(.*)#([0-9a-f]{16})", re.DOTALL)  # stock clients have no field for the code

log = logging.getLogger("stoker.server")


class Denied(Exception):
    def __init__(self, number: AccountError, message: str) -> None:
        super().__init__(message)
        self.number = number


def name_problem(name: str) -> str | None:
    if not name.isprintable():
        return "holds a control character"
    fits = 0 < len(name.strip().encode()) <= _LONGEST_NAME_BYTES and len(escape(name.strip()).encode()) <= _FIELD_BYTES
    return None if fits else "is empty or too long"


class Accounts:
    """Each call returns the account's key, or raises Denied."""

    def __init__(self, store: Store, admission: Admission, clock: Callable[[], float] = time.monotonic) -> None:
        self._store, self._admission, self._clock = store, admission, clock
        self._hashing = asyncio.Semaphore(_HASHES_AT_ONCE)
        self._waiting = 0
        self._tries = Allowance(*_TRIES)
        self._failures_from = Allowance(*_FAILURES_FROM)
        self._failures_on = Allowance(*_FAILURES_ON)
        self._failures_from_on = Allowance(*_FAILURES_FROM_ON)

    async def look_up(self, address: str, email: str, password_hash: str) -> str:
        email, password_hash = _credentials(email, password_hash)
        async with self._turn(address, email):
            if (login := await self._store.read(lambda db: accounts.login(db, email))) is None:
                raise Denied(AccountError.UNKNOWN, "There is no account with this e-mail address.")
            return await _key(login, password_hash, Denied(AccountError.BAD_PASSWORD, "The password is wrong."))

    async def create(self, address: str, email: str, password_hash: str, name: str, code: str) -> str:
        """Repeated with the same password, it is a look-up."""
        email, password_hash = _credentials(email, password_hash)
        if coded := _NAME_AND_CODE.fullmatch(name.strip()):
            name, code = coded[1], code or coded[2]
        async with self._turn(address, email):
            if (login := await self._store.read(lambda db: accounts.login(db, email))) is None:
                with contextlib.suppress(ConstraintError):  # the same request, sent twice
                    return await self._add(email, password_hash, name.strip(), code.strip().lower())
                login = await self._store.read(lambda db: accounts.login(db, email))
                assert login
            taken = Denied(AccountError.ADDRESS_TAKEN, "This e-mail address has an account with another password.")
            return await _key(login, password_hash, taken)

    async def _add(self, email: str, password_hash: str, name: str, code: str) -> str:
        if self._admission is Admission.CLOSED:
            raise Denied(AccountError.CREATION_DISABLED, "This project takes no new accounts.")
        if problem := name_problem(name):
            raise Denied(AccountError.BAD_NAME, f"The name {problem}.")
        key = accounts.new_key()
        sealed = await asyncio.to_thread(passwords.seal, password_hash, key)

        def add(db: Database) -> int:
            number = accounts.create(db, name, key, email, sealed)
            if self._admission is Admission.INVITE and not accounts.take_invitation(db, code):
                wrong = "This invitation code is wrong, or has been used."
                missing = "A new account needs an invitation code. The project's web page says how to give it."
                raise Denied(AccountError.CREATION_DISABLED, wrong if code else missing)
            return number

        log.info("New account %d: %s", await self._store.write(add), name)
        return key

    @contextlib.asynccontextmanager
    async def _turn(self, address: str, email: str) -> AsyncIterator[None]:
        party = origin(address)
        self._check(party, email)
        if self._waiting >= _MOST_WAITING:
            raise Denied(AccountError.DOWN, "The project is busy. Try again in a minute.")
        if not is_loopback(address):
            _refuse_for(self._tries.wait_s(self._clock(), party))
            self._tries.spend(self._clock(), party)
        self._waiting += 1
        try:
            async with self._hashing:
                self._check(party, email)  # again, or guesses sent all at once would all be tried
                try:
                    yield
                except Denied as denied:
                    self._count(party, email, denied.number)
                    raise
        finally:
            self._waiting -= 1

    def _check(self, party: str, email: str) -> None:
        now = self._clock()
        on_account = min(self._failures_on.wait_s(now, email), self._failures_from_on.wait_s(now, (party, email)))
        _refuse_for(max(self._failures_from.wait_s(now, party), on_account))

    def _count(self, party: str, email: str, failure: AccountError) -> None:
        now = self._clock()
        self._failures_from.spend(now, party)
        if failure in (AccountError.BAD_PASSWORD, AccountError.ADDRESS_TAKEN):
            self._failures_on.spend(now, email)
            self._failures_from_on.spend(now, (party, email))


def _refuse_for(seconds: float) -> None:
    if seconds:
        raise Denied(AccountError.DOWN, f"Too many tries. Try again in {math.ceil(seconds)} s.")


def _credentials(email: str, password_hash: str) -> tuple[str, str]:
    email, password_hash = email.strip().lower(), password_hash.lower()
    if not (_EMAIL.fullmatch(email) and email.isprintable()):
        raise Denied(AccountError.BAD_ADDRESS, "This is not an e-mail address.")
    if not _PASSWORD_HASH.fullmatch(password_hash):
        raise Denied(AccountError.BAD_PASSWORD, "passwd_hash must be 32 hex digits.")
    return email, password_hash


async def _key(login: accounts.Login, password_hash: str, wrong: Denied) -> str:
    if (key := await asyncio.to_thread(passwords.unseal, password_hash, login.password)) is None:
        raise wrong
    if login.blocked:
        raise Denied(AccountError.OTHER, "The project has blocked this account.")
    return key
