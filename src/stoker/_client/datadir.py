"""Where things lie in a BOINC data directory. Apps rely on slots and projects being two levels deep."""

import functools
import re
from pathlib import Path

from stoker._store import Layout


def canonical(url: str, *, keep_case: bool = False) -> str:
    """A master URL as the stock client spells it. 7.20 keeps a host's capitals, also in the names of files."""
    scheme, _, rest = url.strip().rpartition("://") if "://" in url else ("http", "", url.strip())
    host, _, path = rest.lstrip("/").partition("/")
    return f"{scheme.lower()}://{re.sub('/+', '/', f'{host if keep_case else host.lower()}/{path}/')}"


@functools.lru_cache(maxsize=64)
def project_key(url: str) -> str:
    """Names a project's folder and files. It is the same for http and https."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", canonical(url, keep_case=True).partition("://")[2]).removesuffix("_")


class DataDir:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.database = Layout(root).client_database
        self.stock_state = self.root / "client_state.xml"
        self.stock_lock = self.root / "lockfile"
        self.slots = self.root / "slots"
        self.projects = self.root / "projects"
        self._slot_paths: dict[int, Path] = {}

    def slot(self, number: int) -> Path:
        return self._slot_paths.get(number) or self._slot_paths.setdefault(number, self.slots / str(number))

    def about(self, url: str, kind: str, suffix: str = "xml") -> Path:
        """A project's file at the top, such as its `account`, `statistics` or `job_log`."""
        return self.root / f"{kind}_{project_key(url)}.{suffix}"
