"""One connection to SQLite or PostgreSQL, for SQL that is written once.

Write SQLite's spelling with `?` for each value, and keep to what both engines mean alike: `RETURNING id` for a new
row's id, `ON CONFLICT (columns)`, `CASE` for the larger of two values, `flag = 1` for a test, and `NULLS FIRST` or
`NULLS LAST` where the order of NULL matters. A commit is on the disk before it returns.
"""

import abc
import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import msgspec

from stoker._model.errors import StateError

Row = tuple[Any, ...]
Values = Sequence[object]

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_LIMIT = 1 << 63


class ConstraintError(StateError):
    """A value is taken, missing or out of range. After it, PostgreSQL goes on only from a savepoint."""


class DamagedError(StateError):
    """What is stored is not what was written."""


class TransientError(StateError):
    """Nothing of the transaction was stored, and it may well succeed if it is repeated."""


class Rows:
    def __init__(self, rows: list[Row], rowcount: int) -> None:
        self._rows = iter(rows)
        self.rowcount = rowcount  # how many were changed

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def fetchone(self) -> Any:  # noqa: ANN401
        """The next row, or None."""
        return next(self._rows, None)

    def fetchall(self) -> list[Any]:
        return list(self._rows)


class Database(abc.ABC):
    """Used by one thread at a time. Every error is a StateError."""

    for_update = ""  # to end a SELECT: hold its rows until the transaction ends
    skip_locked = ""  # the same, but pass over the rows that another transaction holds
    _BEGIN_WRITING: str
    _BEGIN_READING: str

    def __init__(self, name: str, remedy: str = "") -> None:
        self.name = name  # for messages, so without a password
        self._remedy = remedy or "Put a backup in its place."
        self.on_close = contextlib.ExitStack()
        self._depth = 0

    @abc.abstractmethod
    def execute(self, sql: str, params: Values = ()) -> Rows: ...

    @abc.abstractmethod
    def executemany(self, sql: str, rows: Iterable[Values]) -> None: ...

    @abc.abstractmethod
    def stream(self, sql: str, params: Values = ()) -> Iterator[Row]:
        """For a SELECT of more rows than should be in memory."""

    @abc.abstractmethod
    def lock(self, name: str) -> None:
        """Wait until no other transaction holds this name, and hold it until this one ends."""

    @abc.abstractmethod
    def tables(self) -> list[str]:
        """In the order in which they were made."""

    @abc.abstractmethod
    def columns(self, table: str) -> list[str]: ...

    @abc.abstractmethod
    def loading(self) -> contextlib.AbstractContextManager[None]:
        """A transaction in which empty tables are filled, in any order, with rows that have their ids."""

    @abc.abstractmethod
    def read_format(self) -> tuple[int, int]:
        """The application's id and the format's version, or zeros."""

    @abc.abstractmethod
    def write_format(self, application: int, version: int) -> None: ...

    @abc.abstractmethod
    def _disconnect(self) -> None: ...

    def damaged(self, cause: object) -> DamagedError:
        return DamagedError(f"Cannot use {self.name}: {cause}. It is damaged. {self._remedy}")

    def close(self) -> None:
        with self.on_close:
            self._disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.close()
        self._blame_damage(error)

    def transaction(self) -> contextlib.AbstractContextManager[None]:
        """All or nothing. Inside another, it is a savepoint."""
        return self.savepoint() if self._depth else self._block(self._BEGIN_WRITING, "COMMIT", "ROLLBACK")

    def unsynced_transaction(self) -> contextlib.AbstractContextManager[None]:
        """Its commit outlasts a kill at once, but a power cut perhaps only after `sync` or the next usual commit."""
        return self.transaction()

    def sync(self) -> None:  # noqa: B027
        """Put every commit on the disk."""

    def savepoint(self) -> contextlib.AbstractContextManager[None]:
        """An exception undoes what was done inside, and the transaction can go on."""
        name = f"level{self._depth}"
        return self._block(f"SAVEPOINT {name}", f"RELEASE {name}", f"ROLLBACK TO {name}", f"RELEASE {name}")

    def snapshot(self) -> contextlib.AbstractContextManager[None]:
        """For reading only: every query inside sees the same moment, and no writer waits."""
        return self._block(self._BEGIN_READING, "COMMIT", "ROLLBACK")

    @contextlib.contextmanager
    def _block(self, begin: str, end: str, *undo: str) -> Iterator[None]:
        self.execute(begin)
        self._depth += 1
        try:
            yield
            self.execute(end)
        except BaseException as error:
            with contextlib.suppress(StateError):  # the engine has ended the transaction by itself
                for statement in undo:
                    self.execute(statement)
            self._blame_damage(error)
            raise
        finally:
            self._depth -= 1

    def _blame_damage(self, error: BaseException | None) -> None:
        """Whoever decodes JSON from elsewhere catches the error, so one that comes this far is about a record."""
        if isinstance(error, msgspec.DecodeError):
            raise self.damaged(f"a record cannot be read ({error})") from error


def storable(values: Values) -> Values:
    """The values as both engines can hold them: U+FFFD for NUL and half a surrogate pair, NULL for NaN."""
    for value in values:  # the usual row is passed on as it is, since a submit has a great many
        if type(value) is str:
            if value.isascii() and "\0" not in value:
                continue
        elif type(value) is int:
            if -_LIMIT <= value < _LIMIT:
                continue
        elif value is None or type(value) is bytes or (type(value) is float and value == value):
            continue
        return [_storable(value) for value in values]
    return values


def _storable(value: object) -> object:
    if isinstance(value, int):
        if not -_LIMIT <= value < _LIMIT:
            raise ConstraintError("A number is too large to store: it needs more than 64 bits.")
        return int(value)
    if isinstance(value, str):
        return _UNSTORABLE.sub("\ufffd", str.__str__(value))
    return None if value != value else value
