"""global_prefs.xml: the newest preferences that any project has sent, which are passed on to the others."""

from typing import NamedTuple

from stoker._abi.markup import Element, MarkupError, leaves, parse, verbatim
from stoker._client.datadir import DataDir
from stoker._system.files import write_whole
from stoker._wire.preferences import number_in

_FILE = "global_prefs.xml"


class WebPrefs(NamedTuple):
    markup: str = ""
    source_project: str = ""
    mod_time: float = 0.0


def read_web_prefs(folder: DataDir) -> WebPrefs:
    try:
        return _of(parse((folder.root / _FILE).read_bytes()).root("global_preferences"))
    except (OSError, MarkupError):
        return WebPrefs()


def keep_if_newer(folder: DataDir, markup: str, project_url: str, scheduler_url: str) -> bool:
    sent, held = _of(parse(markup)), read_web_prefs(folder)
    if held.markup and sent.mod_time <= held.mod_time:
        return False
    source = "" if sent.source_project else leaves(source_project=project_url, source_scheduler=scheduler_url)
    write_whole(folder.root / _FILE, verbatim("global_preferences", source + markup).encode())
    return True


def _of(element: Element) -> WebPrefs:
    return WebPrefs(element.raw.strip(), element.get("source_project"), number_in(element.find("mod_time")) or 0.0)
