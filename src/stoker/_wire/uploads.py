"""Messages to and from a project's upload handler, which reads them by line."""

from enum import IntEnum

from stoker._abi.markup import block, leaf, leaves, parse, verbatim
from stoker._wire import codec
from stoker._wire.records import CLIENT_VERSION, File, Record

SIZE_QUERY_FROM_BYTES = 8192  # a smaller file is sent whole each time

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
