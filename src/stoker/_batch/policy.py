"""The keys at the top of a batch file that say how a project judges, repeats and orders its jobs."""

import hashlib
import importlib.util
import math
import os
import re
import symtable
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stoker._batch import quantities
from stoker._batch.toml import Table
from stoker._input.amounts import real
from stoker._input.hints import closest, no_such_file
from stoker._input.text import LARGEST_BYTES
from stoker._model.release import Blob, Function, Policy, Tolerance

MOST_COPIES = 100
_FUNCTIONS = ("compare", "check", "on_accept")


class Functions:
    """Finds the submitter's functions without running them. A batch that is not served needs none to exist."""

    def __init__(self, base: Path, served: bool) -> None:
        self.sources: dict[Blob, Path] = {}
        self._base, self._served = base, served

    def find(self, text: str) -> Function:
        """Raises ValueError."""
        file, _, name = (part.strip() for part in text.rpartition(":"))
        if not file or not name.isidentifier():
            raise ValueError('write a file and a function in it, as in "judge.py:compare"')
        file = file if file.lower().endswith(".py") else f"{file}.py"
        path = self._base / os.path.expanduser(file)
        code = self._read(file, path, name) if self._served else b""
        source = Blob(hashlib.sha256(code).hexdigest(), hashlib.md5(code).hexdigest(), len(code))
        self.sources[source] = path
        return Function(re.sub(r"\W", "_", path.stem) + f":{name}", source)

    def _read(self, file: str, path: Path, name: str) -> bytes:
        if not os.path.isfile(path):
            raise ValueError(no_such_file(os.path.expanduser(file), self._base))
        try:
            if path.stat().st_size > LARGEST_BYTES:
                raise ValueError(f"{file} is larger than {LARGEST_BYTES >> 20} MiB. Keep data out of it")
            code = path.read_bytes()
            symbols = symtable.symtable(importlib.util.decode_source(code), file, "exec").get_symbols()
        except OSError as error:
            raise ValueError(f"{file}: {error.strerror}") from None
        except SyntaxError as error:
            raise ValueError(f"{file}:{error.lineno or 1}: this is not valid Python: {error.msg}") from None
        except (RecursionError, MemoryError):
            raise ValueError(f"{file} is nested too deeply for Python. Simplify it") from None
        defined = [symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()]
        if name not in defined:
            near = closest(name, defined)
            raise ValueError(f"{file} has no function `{name}`" + (f"; did you mean `{near}`?" if near else ""))
        return code


def _quorum(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or not 1 <= int(text) <= MOST_COPIES:
        raise ValueError(f"write how many results must agree, from 1 to {MOST_COPIES}")
    return int(text)


def _above_zero(read: Callable[[str], float]) -> Callable[[str], float]:
    def checked(text: str) -> float:
        if not (amount := read(text)):
            raise ValueError("write an amount above 0, or leave it out")
        return amount

    return checked


def _margin(text: str) -> float:
    try:
        margin = real(text)
    except ValueError:
        margin = math.nan
    if not 0 <= margin < math.inf:
        raise ValueError("write a number such as 1e-6 or 0.001")
    return margin


_READERS: dict[str, tuple[str, Callable[[str], object]]] = {
    "quorum": ("quorum", _quorum),
    "adaptive": ("adaptive", quantities.flag),
    "deadline": ("deadline_s", _above_zero(quantities.duration)),
    "estimate": ("estimate_s", _above_zero(quantities.duration)),
    "priority": ("priority", quantities.priority),
    "disk": ("disk_bytes", _above_zero(quantities.size)),
    "output_size": ("output_bytes", _above_zero(quantities.size)),
}
KEYS = (*_READERS, "tolerance", *_FUNCTIONS)


def read_policy(top: Table, functions: Functions) -> Policy:
    """But for its retries, which a run shares."""
    stated: dict[str, Any] = {field: top.get(key, read) for key, (field, read) in _READERS.items() if key in top.values}
    stated |= {key: top.get(key, functions.find) for key in _FUNCTIONS if key in top.values}
    if "tolerance" in top.values:
        if "compare" in stated:
            top.error("tolerance", "`compare` also says whether two results agree. Keep one of the two")
        stated["compare"] = _tolerance(top)
    return Policy(**{field: value for field, value in stated.items() if value is not None})


def warn_of_idle_keys(top: Table, policy: Policy) -> None:
    stated = ["adaptive"] * policy.adaptive + [key for key in ("tolerance", "compare") if key in top.values]
    why = "it has no effect while quorum is 1, since no job runs twice. Add quorum = 2"
    for key in stated if policy.quorum == 1 else ():
        top.warn(key, why)


def _tolerance(top: Table) -> Tolerance:
    if not isinstance(top.values["tolerance"], dict):
        return Tolerance(relative=top.get("tolerance", _margin) or 0.0)
    [table] = top.tables("tolerance")
    table.expect(Tolerance.__struct_fields__, {})
    return Tolerance(**{key: table.get(key, _margin) or 0.0 for key in table.values})
