"""Whether one of a project's records can be used: its names are safe as paths, and its numbers make sense."""

from collections.abc import Iterable, Iterator

from stoker._wire.names import file_name_problem, slot_path_problem
from stoker._wire.records import AppVersion, File, FileRef, ProjectFiles, Result, Workunit
from stoker._wire.urls import url_problem

Checked = File | AppVersion | Workunit | Result | ProjectFiles

_USERS_FILES = ("app_info.xml", "app_config.xml")
_BYTES, _OPERATIONS, _DEVICES, _TIME = 1e18, 1e100, 1e5, 1e11
_LARGEST: dict[type, dict[str, float]] = {
    File: {"nbytes": _BYTES, "gzipped_nbytes": _BYTES, "max_nbytes": _OPERATIONS},
    AppVersion: {"version_num": 1 << 31, "avg_ncpus": _DEVICES, "flops": _OPERATIONS, "gpu_ram": _BYTES},
    Workunit: {
        "rsc_fpops_est": _OPERATIONS,
        "rsc_fpops_bound": _OPERATIONS,
        "rsc_memory_bound": _BYTES,
        "rsc_disk_bound": _BYTES,
    },
    Result: {"report_deadline": _TIME},
}


def record_problem(record: Checked) -> str | None:
    for name, largest in _LARGEST.get(type(record), {}).items():
        if not 0 <= (value := getattr(record, name) or 0) <= largest:
            return f"{_title(record)} has the absurd {name} {value:g}"
    if isinstance(record, AppVersion) and record.coproc and not 0 <= record.coproc.count <= _DEVICES:
        return f"{_title(record)} has the absurd coproc count {record.coproc.count:g}"
    return next((f"the {noun} {quoted(text)} {problem}" for noun, text, problem in _texts(record) if problem), None)


def quoted(text: str) -> str:
    return f"`{text[:300]}`"


def _title(record: Checked) -> str:
    if isinstance(record, AppVersion):
        return f"a version of {quoted(record.app_name)}"
    return quoted(getattr(record, "name", ""))


def _texts(record: Checked) -> Iterator[tuple[str, str, str | None]]:
    match record:
        case File():
            yield "file name", record.name, _project_file_problem(record.name)
            yield from (("URL", url, url_problem(url)) for url in (*record.download_urls, *record.upload_urls))
            return
        case AppVersion():
            yield "file prefix", record.file_prefix, slot_path_problem(record.file_prefix)
        case Workunit() | Result():
            yield "task name", record.name, file_name_problem(record.name)
        case ProjectFiles():  # the stock client makes links under these names in the project's folder
            names = (each.open_name for each in record.files if each.open_name)
            yield from (("logical name", name, _project_file_problem(name)) for name in names)
    yield from _references(record.files)


def _references(references: Iterable[FileRef]) -> Iterator[tuple[str, str, str | None]]:
    for each in references:
        yield "file name", each.file_name, _project_file_problem(each.file_name)
        yield "logical name", each.open_name, slot_path_problem(each.open_name)


def _project_file_problem(name: str) -> str | None:
    return "is kept for the user's own settings" if name.lower() in _USERS_FILES else file_name_problem(name)
