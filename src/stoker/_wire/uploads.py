"""Messages to and from a project's upload handler, which reads them by line."""

import re
from enum import IntEnum
from typing import NamedTuple

from stoker._abi.markup import MarkupError, block, leaf, leaves, parse, verbatim
from stoker._wire import codec
from stoker._wire.records import CLIENT_VERSION, File, Record

SIZE_QUERY_FROM_BYTES = 8192  # a smaller file is sent whole each time
DATA_MARK = b"<data>"

_WHOLE = re.compile(r"[0-9]{1,18}(\.0*)?")
_MD5 = re.compile("[0-9a-fA-F]{32}")
_VERSION = leaves(
    core_client_major_version=CLIENT_VERSION[0],
    core_client_minor_version=CLIENT_VERSION[1],
    core_client_release=CLIENT_VERSION[2],
)


class UploadStatus(IntEnum):
    DONE = 0
    RETRY = 1
    GIVE_UP = -1


class UploadReply(Record, kw_only=True):
    status: int
    message: str = ""
    file_size: int = 0


class SizeQuery(NamedTuple):
    name: str


class UploadHead(NamedTuple):
    name: str
    token: str
    nbytes: int  # of the whole file
    md5: str
    offset: int


def size_query(name: str) -> bytes:
    return block("data_server_request", _VERSION, leaf("get_file_size", name)).encode()


def upload_head(file: File, offset: int) -> bytes:
    """The file's bytes from the offset follow it, and no end tags."""
    signature = verbatim("xml_signature", file.xml_signature) if file.xml_signature else block("xml_signature")
    about = block("file_info", leaf("name", file.name), signature, leaf("max_nbytes", round(file.max_nbytes)))
    sizes = leaves(nbytes=int(file.nbytes), md5_cksum=file.md5_cksum, offset=offset)
    return f"<data_server_request>\n{_VERSION}<file_upload>\n{about}{sizes}<data>\n".encode()


def read_reply(body: bytes) -> UploadReply:
    """Raises MarkupError."""
    return codec.read(parse(body).root("data_server_reply"), UploadReply)


def read_size_query(body: bytes) -> SizeQuery:
    """Raises MarkupError."""
    request = parse(body).root("data_server_request")
    if not (name := request.get("get_file_size")):
        raise MarkupError(request.line, "it holds neither <get_file_size> nor <data>")
    return SizeQuery(name)


def read_upload_head(head: bytes) -> UploadHead:
    """What comes before DATA_MARK. Raises MarkupError."""
    upload = parse(head + b"</file_upload></data_server_request>").root("data_server_request").find("file_upload")
    if upload is None or (about := upload.find("file_info")) is None or not about.get("name"):
        raise MarkupError(1, "it names no file")
    for tag, shape in (("nbytes", _WHOLE), ("offset", _WHOLE), ("md5_cksum", _MD5)):
        if not shape.fullmatch(upload.get(tag)):
            raise MarkupError(upload.line, f"<{tag}> is missing or malformed")
    nbytes, offset = (int(upload.get(tag).partition(".")[0]) for tag in ("nbytes", "offset"))
    return UploadHead(about.get("name"), about.get("xml_signature"), nbytes, upload.get("md5_cksum").lower(), offset)


def write_reply(status: UploadStatus, message: str | None = None, file_size: int | None = None) -> bytes:
    return block("data_server_reply", leaves(status=int(status), message=message, file_size=file_size)).encode()
