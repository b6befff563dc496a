"""Whether two folders of outputs are the same: the same names, and in each file the same bytes.

Under a tolerance, numbers may differ by so much. They are the decimal numbers in a text file that are not part of a
word, and the elements of a .npy file of floats. All else must still be equal.
"""

import filecmp
import math
import mmap
import re
import struct
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from stoker._model.release import Tolerance

_NUMBER = re.compile(rb"(?<![\w.])[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eEdD][-+]?+\d++)?+(?!\w|\.\d)")
_EXPONENTS = bytes.maketrans(b"dD", b"ee")  # as Fortran writes them
_NPY_TYPE = re.compile(rb"'descr': *'([<>])(f2|f4|f8|c8|c16)'")
_NPY_CODES = {b"f2": "e", b"f4": "f", b"f8": "d", b"c8": "f", b"c16": "d"}


def same_outputs(one: Path, other: Path, tolerance: Tolerance | None) -> bool:
    names = files_in(one)
    return names == files_in(other) and all(_same_file(one / name, other / name, tolerance) for name in names)


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _same_file(one: Path, other: Path, tolerance: Tolerance | None) -> bool:
    filecmp.clear_cache()
    if filecmp.cmp(one, other, shallow=False):
        return True
    if tolerance is None or not (one.stat().st_size and other.stat().st_size):
        return False
    return all(_close(*pair, tolerance) for pair in zip_longest(_pieces(one), _pieces(other)))


def _close(one: bytes | float | None, other: bytes | float | None, tolerance: Tolerance) -> bool:
    if not (isinstance(one, float) and isinstance(other, float)):
        return one == other
    both_nan = math.isnan(one) and math.isnan(other)
    return both_nan or math.isclose(one, other, rel_tol=tolerance.relative, abs_tol=tolerance.absolute)


def _pieces(path: Path) -> Iterator[bytes | float]:
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if data[:6] == b"\x93NUMPY":
        yield from _array(data)
    elif data.find(b"\0") >= 0:
        yield from (data[start : start + (1 << 20)] for start in range(0, len(data), 1 << 20))
    else:
        end = 0
        for match in _NUMBER.finditer(data):
            yield data[end : match.start()]
            number, end = float(match[0].translate(_EXPONENTS)), match.end()
            yield number if math.isfinite(number) else match[0]
        yield data[end:]


def _array(data: mmap.mmap) -> Iterator[bytes | float]:
    length_bytes = 2 if data[6:7] == b"\1" else 4
    start = 8 + length_bytes + int.from_bytes(data[8 : 8 + length_bytes], "little")
    yield (header := data[:start])
    kind = _NPY_TYPE.search(header)
    layout = kind[1].decode() + _NPY_CODES[kind[2]] if kind else ""
    if layout and start < len(data) and (len(data) - start) % struct.calcsize(layout) == 0:
        yield from (value for (value,) in struct.iter_unpack(layout, memoryview(data)[start:]))
    else:
        yield data[start:]
