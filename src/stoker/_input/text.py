"""Reads a file that a person wrote. One that is too large is refused before it is read, or as soon as that shows."""

import codecs
import os
import re
import select
import stat
import sys
from pathlib import Path
from typing import BinaryIO

from stoker._abi import markup
from stoker._input.hints import no_such_file
from stoker._input.problems import refusal
from stoker._model.errors import InputError

LARGEST_BYTES = 16 << 20
LARGEST_LIST_BYTES = 512 << 20  # of a table or a list of commands
MOST_LINES = 6_000_000

_CHUNK_BYTES = 1 << 20
_WRITER_WAIT_S = 2.0
_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_PACKED = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP, and the older files of Office
_SURELY_UTF8 = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]|\xef\xbb\xbf")


def read_text(path: Path, largest: int = LARGEST_BYTES, *, patient: bool = False) -> str:
    """The text, with LF line ends. `-` is standard input. Unless `patient`, a pipe must soon have a writer."""
    try:
        if str(path) == "-":
            data = _read(path, sys.stdin.buffer, largest)
        else:
            with open(path, "rb", opener=None if patient else _without_waiting) as file:
                data = _read(path, file, largest, _opening(path, file.fileno(), largest))
    except FileNotFoundError:
        raise InputError(no_such_file(str(path), Path())) from None
    except IsADirectoryError:
        raise refusal(path, 0, "this is a folder. Name a file in it") from None
    except OSError as error:
        raise refusal(path, 0, f"it cannot be opened ({error.strerror}). Check its path and permissions") from None
    _check_one_encoding(path, data)
    if (text := decode(data)) is None:
        raise refusal(path, 0, "this is not a text file that stoker can read. Save it as plain text, in UTF-8")
    _check_locale(path, text)
    if text.startswith("```") and (bare := text.rstrip()).endswith("\n```"):  # as copied from a README
        return bare[bare.index("\n") : -3]
    return text


def decode(data: bytes) -> str | None:
    # No statistical guessing: on a file of a few lines it can misread valid UTF-8, and the text becomes commands.
    for encoding in ["utf-16"] if data.startswith(_WIDE) else ["utf-8-sig", "cp1252"]:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            # Joining files leaves the byte-order mark of each, and on Windows a Ctrl-Z at the end.
            return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").removesuffix("\x1a")
    return None


def decode_markup(data: bytes) -> str | None:
    """The stock parsers take any bytes, so a comment in another encoding must neither stop nor garble the rest."""
    text = None if _SURELY_UTF8.search(data) and not data.startswith(_WIDE) else decode(data)
    return decode(markup.decode(data).encode()) if text is None else text


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


def _opening(path: Path, descriptor: int, largest: int) -> bytes:
    """What had to be read to learn that the file can be."""
    facts, start = os.fstat(descriptor), b""
    if facts.st_size > largest:
        raise _too_large(path, largest)
    if stat.S_ISFIFO(facts.st_mode) and not os.get_blocking(descriptor):
        select.select([descriptor], [], [], _WRITER_WAIT_S)
        os.set_blocking(descriptor, True)
        if not (start := os.read(descriptor, 2)):  # at once, if it has no writer
            raise refusal(path, 0, "this is a pipe, and nothing writes to it. Name a file")
    os.set_blocking(descriptor, True)
    return start


def _read(path: Path, file: BinaryIO, largest: int, start: bytes = b"") -> bytes:
    data, lines = bytearray(start), 0
    while chunk := file.read(_CHUNK_BYTES):
        data += chunk
        lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
        if data.startswith(_PACKED):
            words = "this is not a text file, but a spreadsheet, a document or an archive"
            raise refusal(path, 0, f"{words}. Save it as CSV or as plain text")
        if b"\0" in chunk and not data.startswith(_WIDE):
            line = data.count(b"\n", 0, data.index(0)) + 1
            raise refusal(path, line * (line > 1), "this is not a text file, as it holds a NUL. Save it as plain UTF-8")
        if len(data) > largest:
            raise _too_large(path, largest)
        if lines > MOST_LINES:
            raise refusal(path, 0, f"it has more than {MOST_LINES:,} lines. Split it")
    return bytes(data)


def _too_large(path: Path, largest: int) -> InputError:
    return refusal(path, 0, f"it is larger than {largest >> 20} MiB. See whether it is the right file, or split it")


def _check_one_encoding(path: Path, data: bytes) -> None:
    """Read as Windows-1252, the part that is UTF-8 would be garbled."""
    if data.isascii() or data.startswith(_WIDE) or not _SURELY_UTF8.search(data):
        return
    try:
        data.decode()
    except UnicodeDecodeError as error:
        words = "this line is not in UTF-8, but other parts are. Type its accents again, and save the file in UTF-8"
        raise refusal(path, data.count(b"\n", 0, error.start) + 1, words) from None


def _check_locale(path: Path, text: str) -> None:
    try:
        text.encode(sys.getfilesystemencoding())
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise refusal(path, line, f"this locale has no {text[error.start]!a}. Set PYTHONUTF8=1") from None
