"""Makes a program that needs only a `python3`: a zip archive of our own modules, and a `__main__.py`.

The same modules give the same bytes: nothing is compressed, and no time is recorded. Hosts have older Pythons than
stoker asks for, so these modules are written for 3.8, and pyproject.toml lists them for the linter.
"""

import functools
import io
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^ *from (stoker[\w.]*) import ([\w, ]+|\()", re.MULTILINE)
_LAUNCH = """\
import sys
if sys.version_info < (3, 8):
    sys.stderr.write("stoker: this job needs Python 3.8 or later, but python3 here is %s\\n" % sys.version.split()[0])
    sys.exit(206)
from stoker._launcher.main import main
sys.exit(main({manifest!a}))
"""


def launcher(manifest: str) -> bytes:
    return _zip({"__main__.py": _LAUNCH.format(manifest=manifest).encode(), **_modules("_launcher/main.py")})


def with_app(script: bytes) -> bytes:
    """A script, and `stoker.app` for it to import."""
    return _zip({"__main__.py": script, **_modules()})


@functools.cache
def _modules(*roots: str) -> dict[str, bytes]:
    """`stoker.app`, those modules, and all that they import. Private packages get an empty `__init__.py`."""
    sources: dict[str, str] = {}
    wanted = ["__init__.py", "app/__init__.py", *roots]
    while wanted:
        if (name := wanted.pop()) not in sources:
            sources[name] = (_PACKAGE / name).read_text("utf-8")
            wanted += _imported(sources[name])
    packages = {f"stoker/{name.rpartition('/')[0]}/__init__.py": b"" for name in sources if "/" in name}
    return packages | {f"stoker/{name}": source.encode() for name, source in sources.items()}


def _imported(source: str) -> Iterable[str]:
    for module, names in _IMPORT.findall(source):
        path = "/".join(module.split(".")[1:])
        for name in (path, *(f"{path}/{name.strip()}" for name in names.split(","))):
            if path and (_PACKAGE / f"{name}.py").is_file():
                yield f"{name}.py"


def _zip(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name])
    return buffer.getvalue()
