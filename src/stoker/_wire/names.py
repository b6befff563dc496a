"""Which names from a project may become paths."""

_LONGEST_BYTES = 255


def file_name_problem(name: str) -> str | None:
    """For a file in the project's folder, or a result or workunit, whose name becomes part of one."""
    if not name or name == "." or len(name.encode()) > _LONGEST_BYTES:
        return "is empty or too long"
    forbidden = next((part for part in ("..", "/", "\\") if part in name), None)
    if forbidden:
        return f"holds `{forbidden}`"
    return None if name.isprintable() else "holds a control character"


def slot_path_problem(path: str) -> str | None:
    """For a logical name or a file prefix, which may lead into folders below the slot."""
    if path.startswith("/"):
        return "is an absolute path"
    return next(filter(None, (file_name_problem(part) for part in path.split("/") if part not in ("", "."))), None)
