"""Checks what the system allows: the cards' device nodes, the state directory, shared memory and open files."""

import contextlib
import grp
import os
import pwd
import resource
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path

import psutil

from stoker._doctor.findings import Finding, failed, ok, warning
from stoker._model.devices import Inventory
from stoker._store import network_disks
from stoker._wording import text

_NODES = ("nvidiactl", "nvidia-uvm", "nvidia[0-9]*", "kfd", "dri/renderD*")
_SECRETS = ("client.db", "site.json", "gui_rpc_auth.cfg", "keys/*.key")
_NETWORKED = (*network_disks.KINDS, "fuse.sshfs", "9p")
_NO_ROOM_BYTES, _LITTLE_ROOM_BYTES = 64 << 20, 1 << 30
_DOCKERS_SHM_BYTES = 64 << 20
_LEAST_FILES, _FILES_PER_CORE = 256, 8


def check_nodes(root: Path, folder: Path, inventory: Inventory) -> Iterator[Finding]:
    """For this user, and for the folder's owner, as whom a service would run."""
    nodes = [node for pattern in _NODES for node in sorted((root / "dev").glob(pattern))]
    by_render_node = any(device.kind in ("amd", "intel") and not device.integrated for device in inventory.devices)
    owner = folder.stat().st_uid if os.path.isdir(folder) else os.geteuid()
    shut = []
    for node in nodes:
        if not os.access(node, os.R_OK | os.W_OK):
            needed = node.name.startswith("nvidia") or by_render_node
            shut.append((failed if needed else warning)("device nodes", *_shut(node, root, os.geteuid())))
        elif owner not in (0, os.geteuid()) and not _open_to(owner, node):
            shut.append(warning("device nodes", *_shut(node, root, owner)))
    yield from shut
    if nodes and not shut:
        yield ok("device nodes", f"{text.listing([node.name for node in nodes])} can be opened")


def check_folder(folder: Path, is_client: bool) -> Iterator[Finding]:
    check = "directory"
    there = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not (there.is_dir() and os.access(there, os.R_OK | os.W_OK | os.X_OK)):
        mend = f"Run stoker as its owner, {_user(there.stat().st_uid)}, or choose another `--dir`."
        yield failed(check, f"this user cannot write in {there}", mend)
    else:
        yield ok(check, f"{folder} can be {'written' if there == folder else 'made; it does not exist yet'}")
    facts = os.statvfs(there)
    yield _room(facts.f_bavail * facts.f_frsize, out_of_inodes=bool(facts.f_files) and not facts.f_favail)
    if facts.f_flag & os.ST_NOEXEC:
        words = "its file system is mounted noexec, so no program that lies there can run"
        yield (failed if is_client else warning)(check, words, "Mount it without noexec, or choose another `--dir`.")
    if (kind := _file_system(there)) in _NETWORKED:
        words = f"it is on {kind}, where SQLite's locks cannot be relied on"
        yield warning(check, words, "Choose a `--dir` on a local disk.")
    for path in (path for pattern in _SECRETS for path in folder.glob(pattern)):
        with contextlib.suppress(OSError):
            if path.stat().st_mode & stat.S_IROTH and path.stat().st_size:
                mend = f"Run `chmod o-rwx {shlex.quote(str(path))}`."
                yield warning(check, f"every user can read {path}, which holds a secret", mend)


def check_shared_memory(path: Path) -> Finding:
    check, mend = "shared memory", "Mount a larger tmpfs there. For Docker, add `--shm-size 8g`."
    if not os.access(path, os.W_OK):
        return warning(check, "/dev/shm cannot be written, and many jobs need it", mend)
    facts = os.statvfs(path)
    if (free := facts.f_bavail * facts.f_frsize) <= _DOCKERS_SHM_BYTES:
        return warning(check, f"/dev/shm has {text.size(free)} free, too little for PyTorch's loaders or NCCL", mend)
    return ok(check, f"/dev/shm has {text.size(free)} free")


def check_open_files(cores: int) -> Finding:
    most, need = resource.getrlimit(resource.RLIMIT_NOFILE)[0], _LEAST_FILES + _FILES_PER_CORE * cores
    if 0 <= most < need:
        words = f"a process may open {most:,} files, and a task on each core may need {need:,}"
        return warning("open files", words, f"Run `ulimit -n {need}` first, or set LimitNOFILE in the service's unit.")
    return ok("open files", f"a process may open {f'{most:,}' if most >= 0 else 'any number of'} files")


def _room(free_bytes: int, *, out_of_inodes: bool) -> Finding:
    words, mend = f"{text.size(free_bytes)} is free", "Make room there, or choose another `--dir`."
    if out_of_inodes:
        return failed("disk", "the file system can hold no more files", mend)
    if free_bytes < _LITTLE_ROOM_BYTES:
        return (failed if free_bytes < _NO_ROOM_BYTES else warning)("disk", f"only {words}", mend)
    return ok("disk", words)


def _shut(node: Path, root: Path, uid: int) -> tuple[str, str]:
    facts, user = node.stat(), _user(uid)
    words = f"the user {user} cannot open /{node.relative_to(root)}"
    if not (facts.st_gid and facts.st_mode & stat.S_IWGRP):
        return words, "Give it to the group render or video with mode 660, by a udev rule, and join that group."
    if facts.st_gid in _groups(uid):
        return words, "The user is in its group, but this session began before that. Log in again."
    try:
        group = grp.getgrgid(facts.st_gid).gr_name
    except KeyError:
        return words, f"Its group {facts.st_gid} has no name here. For Docker, add `--group-add {facts.st_gid}`."
    return words, f"Run `sudo usermod -aG {group} {user}`, then log in again or restart the service."


def _open_to(uid: int, node: Path) -> bool:
    facts = node.stat()
    shift = 6 if facts.st_uid == uid else 3 if facts.st_gid in _groups(uid) else 0
    return facts.st_mode >> shift & 6 == 6


def _groups(uid: int) -> list[int]:
    try:
        entry = pwd.getpwuid(uid)
    except KeyError:
        return []
    return os.getgrouplist(entry.pw_name, entry.pw_gid)


def _user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _file_system(path: Path) -> str:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)]
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
