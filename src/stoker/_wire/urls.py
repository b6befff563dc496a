"""Which URLs from a project may be used, and how its master page names its schedulers."""

import re
from urllib.parse import urlsplit

from stoker._abi.markup import decode, unescape

LARGEST_MASTER_PAGE = 4 << 20

_SCHEDULER = re.compile(r'<scheduler>([^<>]{1,2048})</scheduler>|<link rel="boinc_scheduler" href="([^"<>]{1,2048})"')
_MOST_SCHEDULERS = 10


def url_problem(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        return "is not an http or https address"
    return None if url.isprintable() else "holds a control character"


def scheduler_urls(master_page: bytes) -> list[str]:
    found = (unescape((tagged or linked).strip()) for tagged, linked in _SCHEDULER.findall(decode(master_page)))
    return [url for url in dict.fromkeys(found) if not url_problem(url)][:_MOST_SCHEDULERS]
