"""The [[variant]] tables of a batch file: each one's command, and what it needs once the flags are applied."""

import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from stoker._batch import needs
from stoker._batch.names import check_name
from stoker._batch.needs import Needs
from stoker._batch.programs import why_unrunnable
from stoker._batch.toml import Table
from stoker._model.batch import Program

Command = tuple[str, ...]

_QUOTED_OR_OPERATOR = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|([|&;<>`]+|\$[\w{(]\w*\}?)""")


def read_command(variant: Table) -> Command:
    words = variant.texts("command")
    if isinstance(variant.values.get("command"), str):
        if operator := next(filter(None, _QUOTED_OR_OPERATOR.findall(words[0])), None):
            raise variant.error("command", f'no shell reads it, so `{operator}` has no effect. Use ["sh", "-c", "..."]')
        try:
            words = shlex.split(words[0])
        except ValueError as error:
            raise variant.error("command", f"{error}. Write it as a list of words") from None
    if not words or not words[0]:
        raise variant.error("command", 'each variant needs one, such as command = ["python3", "train.py"]')
    return tuple(words)


def why_not_here(commands: Mapping[Table, Command], base: Path) -> list[str]:
    """A variant may be meant for other machines, so it is an error only if none can start here. Returns warnings."""
    problems = [
        variant.error("command", problem)
        for variant, command in commands.items()
        if (problem := why_unrunnable(command, base))
    ]
    if len(problems) == len(commands):
        raise problems[0]
    return list(map(str, problems))


def programs(
    top: Table, commands: Mapping[Table, Command], flags: Needs, on_gpus: Collection[Table]
) -> dict[Table, Program]:
    """Flags win over the file. If there are both kinds, GPU flags spare the CPU variants, and `--gpus 0` picks them.

    `on_gpus` are the variants that use a GPU by their plan class.
    """
    timeout = top.get("timeout", needs.READERS["timeout"])
    stated = [
        {"timeout": timeout}
        | {key: variant.get(key, read) for key, read in needs.READERS.items() if key in variant.values}
        for variant in commands
    ]
    kinds = [
        "gpu" if needs.wants_gpu(own) or each in on_gpus else "cpu" for each, own in zip(commands, stated, strict=True)
    ]
    chosen: dict[Table, Program] = {}
    for number, (variant, own, kind) in enumerate(zip(commands, stated, kinds, strict=True), 1):
        if kind == "gpu" and "cpu" in kinds and flags.get("gpus") == 0:
            continue
        spared = needs.GPU_KEYS if kind == "cpu" and "gpu" in kinds else ()
        merged = own | {key: value for key, value in flags.items() if key not in spared}
        usual = "gpu" if needs.wants_gpu(merged) or variant in on_gpus else "cpu"
        name = variant.get("name", check_name) or (usual if kinds.count(kind) == 1 else f"{usual}-{number}")
        if any(other.variant.id == name for other in chosen.values()):
            raise variant.error("name", f"another variant is called `{name}`. Give each its own name")
        with variant.blaming("gpus" if needs.wants_gpu(merged) else "cpus"):
            chosen[variant] = Program(needs.variant(name, merged), commands[variant])
    return chosen
