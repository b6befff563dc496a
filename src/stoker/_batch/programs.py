"""Whether a command can start on this machine."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from stoker._batch.scripts import is_interpreter, is_script_name
from stoker._input.hints import no_such_file
from stoker._model.template import placeholders


def why_unrunnable(command: Sequence[str], base: Path) -> str | None:
    program = command[0]
    if placeholders(program):
        return None
    if "/" not in program:
        if not shutil.which(program):
            if os.path.isfile(base / program):
                return f"`{program}` is not in PATH. Write ./{program}, or name its interpreter first"
            if "=" in program:
                return f"there is no program `{program}`. To set a variable, start the command with `env`"
            if " " in program:
                return f"there is no program `{program}`. Give the program and each argument as a word of its own"
            return f"there is no program `{program}` in PATH. Install it, or give its path"
    elif not os.path.isfile(base / program):
        return no_such_file(program, base)
    elif not os.access(base / program, os.X_OK):
        return f"`{program}` is not executable. Run `chmod +x {program}`, or name its interpreter first"
    for script in command[1:2]:
        named = is_interpreter(program) and is_script_name(script) and not script.startswith("-")
        if named and not placeholders(script) and not os.path.exists(base / script):
            return no_such_file(script, base)
    return None
