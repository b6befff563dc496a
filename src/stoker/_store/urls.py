"""The addresses of a database and of a file store. They may hold a password, which no message may show."""

import re
from urllib.parse import SplitResult, urlsplit

from stoker._model.errors import InputError

DATABASE_EXAMPLE = "postgresql://user:password@host/database"
FILES_EXAMPLE = "s3://key:secret@bucket/folder?endpoint=https://host"


def split(url: str, example: str) -> SplitResult:
    """Refuses one in which a part of the password could be taken for something else, and so be shown."""
    scheme = example.partition(":")[0]
    shape = rf"({scheme}|{scheme.removesuffix('ql')})://([^/?#@\s]*@)?[^@#\s]*"
    try:
        if url.isprintable() and re.fullmatch(shape, url):
            parts = urlsplit(url)
            if all(re.fullmatch(r"(\[.*\]|[^:]*)(:\d+)?", host) for host in _hosts(parts).split(",")):
                return parts
    except ValueError:
        pass
    raise InputError(f"The address must look like {example}. In a password, write @ / ? # % as %40 %2F %3F %23 %25.")


def shown(parts: SplitResult) -> str:
    return f"{parts.scheme}://{_hosts(parts)}{parts.path}"


def _hosts(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]
