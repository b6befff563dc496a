"""Whether a file on the disk is the one that its project described: its size, its hashes and its signature."""

import asyncio
import functools
import stat
import time
from pathlib import Path

from stoker._client.context import Context
from stoker._client.net.errors import Refused
from stoker._client.state import Project
from stoker._system.files import digest_of
from stoker._wire import signatures
from stoker._wire.names import file_name_problem
from stoker._wire.records import File, Status

_MOST_DIGESTS = 4096
_SETTLED_S = 0.05  # a file's times move in ticks, so one that has just changed could change again and keep them

_digests: dict[tuple[object, ...], asyncio.Task[str]] = {}  # by hash, and all that `stat` says of the content
_is_signed = functools.lru_cache(maxsize=64)(signatures.verify)


async def verify(context: Context, project: Project, file: File) -> str | None:
    """What is wrong with the file, as a clause. Its content is read only if it has changed since the last time."""
    try:
        await check(context, project, file, place_of(project, file))
    except Refused as refusal:
        return str(refusal)
    except FileNotFoundError:
        return "it is missing"
    except OSError as error:
        return f"it cannot be read: {error.strerror}"
    return None


def place_of(project: Project, file: File) -> Path:
    if problem := file_name_problem(file.name):
        raise Refused(f"its name {problem}")
    return project.folder / file.name


def declared_size(context: Context, file: File) -> int | None:
    return int(file.nbytes) if file.nbytes > 0 and not context.options.dont_check_file_sizes else None


def signing_key(context: Context, project: Project, file: File) -> str | None:
    """The key to check the file's signature with, if there is one to check."""
    if not file.signature_required:
        return None
    if file.file_signature and project.facts.code_sign_key:
        return file.signing_key or project.facts.code_sign_key
    if context.options.unsigned_apps_ok:
        return None
    cause = "the project has sent no key to check its signature with" if file.file_signature else "it has no signature"
    raise Refused(cause, Status.BAD_SIGNATURE)


async def check(context: Context, project: Project, file: File, path: Path) -> None:
    """Raises Refused or OSError."""
    facts = path.stat()
    if not stat.S_ISREG(facts.st_mode):
        raise Refused("it is not a plain file", Status.FILE_MISSING)
    if file.users_own:
        return
    if (size := declared_size(context, file)) not in (None, facts.st_size):
        raise Refused(f"it has {facts.st_size:,} bytes, not {size:,}", Status.WRONG_SIZE)
    key = signing_key(context, project, file)
    if file.sha256 and (sha256 := await _digest(path, "sha256")) != file.sha256.lower():
        raise Refused(f"its SHA-256 is {sha256}, not {file.sha256[:64]}", Status.WRONG_MD5)
    if not (key or file.md5_cksum):
        return
    md5 = await _digest(path, "md5")
    if key and not _is_signed(key, md5, file.file_signature):
        raise Refused("its signature is not valid for its content under the project's key", Status.BAD_SIGNATURE)
    if file.md5_cksum and md5 != file.md5_cksum.lower():
        raise Refused(f"its MD5 is {md5}, not {file.md5_cksum[:32]}", Status.WRONG_MD5)


async def _digest(path: Path, algorithm: str) -> str:
    facts = path.stat()
    if abs(time.time() - facts.st_ctime) < _SETTLED_S:
        return await asyncio.to_thread(digest_of, path, algorithm)
    identity = algorithm, facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
    task = _digests.pop(identity, None)
    if task is None or (task.done() and (task.cancelled() or task.exception())):
        task = asyncio.create_task(asyncio.to_thread(digest_of, path, algorithm))
    _digests[identity] = task
    if len(_digests) > _MOST_DIGESTS:
        del _digests[next(iter(_digests))]
    return await asyncio.shield(task)
