"""The lines that a volunteer types."""

import shlex


def create_line(url: str, code: str | None) -> str:
    name = f"'NAME#{code}'" if code else "NAME"
    return f"boinccmd --create_account {shlex.quote(url)} EMAIL PASSWORD {name}"


def attach_lines(url: str, key: str) -> list[str]:
    """For a client that is running, and for one that is not."""
    url = shlex.quote(url)
    return [f"boinccmd --project_attach {url} {key}", f"stoker client --dir boinc --attach_project {url} {key}"]
