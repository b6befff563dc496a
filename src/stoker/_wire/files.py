"""Reads a file's description, in the spelling of a scheduler's reply or of any version of the state file."""

from msgspec import field

from stoker._abi.markup import Element
from stoker._wire import codec
from stoker._wire.records import File, Record
from stoker._wire.urls import url_problem


class _Spellings(Record, kw_only=True):
    urls: list[str] = field(default_factory=list, name="url")
    gzipped_urls: list[str] = field(default_factory=list, name="gzipped_url")
    generated_locally: bool = False
    upload_when_present: bool = False
    sticky_lifetime: float = 0.0


def read_file(element: Element, now: float) -> File:
    file, more = codec.read(element, File), codec.read(element, _Spellings)
    file.md5_cksum = file.md5_cksum.lower()
    for url in more.urls:
        is_output = more.generated_locally or more.upload_when_present or "file_upload_handler" in url
        (file.upload_urls if is_output else file.download_urls).append(url)
    if more.gzipped_urls:
        file.download_urls, file.download_gzipped = more.gzipped_urls, True
    file.download_urls, file.upload_urls = _usable(file.download_urls), _usable(file.upload_urls)
    if more.sticky_lifetime > 0:
        file.sticky_expire_time = now + more.sticky_lifetime
    return file


def _usable(urls: list[str]) -> list[str]:
    """If none is, they all stay, so that the file can be refused with its cause."""
    return [url for url in urls if not url_problem(url)] or urls
