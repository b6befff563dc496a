"""Who may upload what."""

from typing import NamedTuple

from stoker._model.release import Blob


class UploadSlot(NamedTuple):
    task: int
    number: int  # of the output
    key: str
    max_bytes: int
    complete: Blob | None  # what has arrived whole, and cannot be changed


class Refusal(NamedTuple):
    """Final: the host should give the upload up."""

    message: str
