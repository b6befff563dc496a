"""`stoker check`"""

import sys
from pathlib import Path

import click

from stoker._cli.common import json_option, say, say_json
from stoker._cli.examples import Command
from stoker._model.errors import InputError
from stoker._wording.text import count


@click.command(
    cls=Command,
    epilog="stoker check batch.toml params.csv\nstoker check app_config.xml\nstoker check /var/lib/boinc-client",
)
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@json_option
def check(paths: tuple[Path, ...], as_json: bool) -> None:
    """Find what is wrong in batch files and BOINC's files.

    Each problem is given with its line, its effect and the likely mend. A FILE may be a folder, such as a client's data
    directory. Nothing is changed. The exit status is 1 if there is an error, and 0 if there are warnings at most.
    """
    from stoker._check import check_path
    from stoker._input.hints import no_such_file

    for path in paths:
        if not path.exists():
            raise InputError(no_such_file(str(path), Path()))
    checked = [each for path in dict.fromkeys(paths) for each in check_path(path)]
    if not checked:
        raise InputError(f"{paths[0]} holds no batch file and none of BOINC's. Name a file")
    problems = list(dict.fromkeys(problem for each in checked for problem in each.problems))
    errors = sum(problem.error for problem in problems)
    warnings = len(problems) - errors
    listed = [
        {"file": str(each.path), "line": each.line, "level": "error" if each.error else "warning", "message": each.text}
        for each in problems
    ]
    if as_json:
        files = [{"file": str(each.path), "kind": each.kind} for each in checked]
        say_json({"files": files, "problems": listed, "errors": errors, "warnings": warnings})
    else:
        for each in listed:
            say("{file}:{line}: {level}: {message}".format_map(each).replace("\n", "\\n"))
        counts = [count(number, noun) for number, noun in ((errors, "error"), (warnings, "warning")) if number]
        say(f"Checked {count(len(checked), 'file')}: {', '.join(counts) or 'no problems'}.")
    sys.exit(1 if errors else 0)
