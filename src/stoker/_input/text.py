"""Reads a file that a person wrote."""

import codecs
import sys
from pathlib import Path

from stoker._input.hints import no_such_file
from stoker._model.errors import InputError


def read_text(path: Path) -> str:
    """The text, with LF line ends. `-` is standard input."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except FileNotFoundError:
        raise InputError(no_such_file(str(path), Path())) from None
    except IsADirectoryError:
        raise InputError(f"{path}: this is a folder. Name a file in it") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if (text := decode(data)) is None:
        raise InputError(f"{path}: this is not a text file that stoker can read. Save it as plain text, in UTF-8")
    _check_locale(path, text)
    return text


def decode(data: bytes) -> str | None:
    # No statistical guessing: on a file of a few lines it can misread valid UTF-8, and the text becomes commands.
    encodings = ["utf-16"] if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    return None


def _check_locale(path: Path, text: str) -> None:
    try:
        text.encode(sys.getfilesystemencoding())
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this locale has no {text[error.start]!a}. Set PYTHONUTF8=1") from None
