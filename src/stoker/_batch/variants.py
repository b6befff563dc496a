"""The [[variant]] tables of a batch file: each one's command, and what it needs once the flags are applied."""

import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from stoker._batch import needs
from stoker._batch.command_list import LONGEST_BYTES, with_plain_spaces
from stoker._batch.names import check_name
from stoker._batch.needs import Needs
from stoker._batch.programs import why_unrunnable
from stoker._batch.toml import Table
from stoker._model.batch import Program

Command = tuple[str, ...]

_OPERATORS = frozenset({">", ">>", "2>", "2>&1", "&>", "<", "|", "&&", "||"})
_QUOTED_OR_OPERATOR = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\]++)*+"?|([|&;<>`]+|\$[\w{(]\w*\}?)""")


def read_command(variant: Table) -> Command:
    """Empty if it cannot be used."""
    words = variant.texts("command")
    if words and isinstance(variant.values["command"], str):
        if len(words[0]) >= LONGEST_BYTES:
            variant.error("command", "it is 128 KiB or longer. Put it into a script")
            return ()
        if operator := next(filter(None, _QUOTED_OR_OPERATOR.findall(words[0])), None):
            variant.error("command", f'no shell reads it, so `{operator}` has no effect. Use ["sh", "-c", "..."]')
            return ()
        try:
            words = shlex.split(with_plain_spaces(words[0]))
        except ValueError as error:
            variant.error("command", f"{error}. Write it as a list of words")
            return ()
    elif operator := next(filter(_OPERATORS.__contains__, words), None):
        effect = f"no shell reads it, so the program gets `{operator}` as an argument"
        variant.warn("command", f'{effect}. If that is not meant, use ["sh", "-c", "..."]')
    if words and words[0]:
        return tuple(words)
    if variant.whole:
        variant.error("command", 'each variant needs one. Write it as command = ["python3", "train.py"]')
    return ()


def check_programs(commands: Mapping[Table, Command], base: Path, must_start: bool) -> None:
    """A variant may be meant for other machines, so it is an error only if one must start here and none can."""
    absent = {
        variant: why for variant, command in commands.items() if command and (why := why_unrunnable(command, base))
    }
    for variant, why in absent.items():
        (variant.error if must_start and len(absent) == len(commands) else variant.warn)("command", why)


def programs(
    top: Table, commands: Mapping[Table, Command], flags: Needs, on_gpus: Collection[Table]
) -> dict[Table, Program]:
    """Flags win over the file. If there are both kinds, GPU flags spare the CPU variants, and `--gpus 0` picks them.

    `on_gpus` are the variants that use a GPU by their plan class.
    """
    timeout = top.get("timeout", needs.READERS["timeout"])
    stated = [
        {"timeout": timeout}
        | {key: value for key, read in needs.READERS.items() if (value := variant.get(key, read)) is not None}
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
            variant.error("name", f"another variant is called `{name}`. Give each its own name")
        with variant.blaming("gpus" if needs.wants_gpu(merged) else "cpus"):
            chosen[variant] = Program(needs.variant(name, merged), commands[variant])
    return chosen
