"""The command, environment and priority of an app.

A task sees only its own cards, so every number that it is told is counted among those. A card that no variable can
single out keeps the number that it has on the machine.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from stoker._client.apps.links import project_path
from stoker._client.apps.slot import STDERR, Slot
from stoker._client.apps.task import Task
from stoker._client.context import Context
from stoker._devices import visibility
from stoker._model.devices import Device
from stoker._runner import Launch
from stoker._settings.records import Options
from stoker._system.processes import Priority
from stoker._wire.records import AppVersion

_WORD = re.compile(r"""'([^']*)'?|"([^"]*)"?|(\S+)""", re.ASCII)
_NOWHERE = Path(os.devnull)
_API_WITHOUT_ARGUMENT = (7, 5)
_NICE = dict(enumerate((19, 10, 0, -10, -15, -20)))  # by the values of process_priority
_HIDING_APIS = {"amd": "rocm", "intel": "level_zero"}


def launch(
    task: Task, slot: Slot, version: AppVersion, cards: Sequence[Device], program: str, inherited: Mapping[str, str]
) -> Launch:
    context, folder = task.context, project_path(task)
    numbers = ordinals(context, cards)
    given = split(task.workunit.command_line) + split(version.cmdline)
    words = renumbered(given, numbers)
    if words != given:
        task.alert(f"The --device in the command line of {version.app_name} is overruled: a task sees only its card.")
    if _api(version) < _API_WITHOUT_ARGUMENT:
        words += [word for number in numbers for word in ("--device", str(number))]
    changes = {
        **visibility(cards, list(context.devices.values()), inherited),
        "LD_LIBRARY_PATH": ":".join(filter(None, (folder, ".", "../..", inherited.get("LD_LIBRARY_PATH")))),
        "STOKER_DEVICES": ",".join(card.id for card in cards),
    }
    environment = {name: value for name, value in {**inherited, **changes}.items() if value is not None}
    special = bool(cards) or version.avg_ncpus < 1 or version.is_wrapper
    streams = _NOWHERE, slot.path / STDERR
    argv = [f"{folder}/{program}", *words]
    return Launch(argv, slot.path, environment, *streams, append=True, priority=priority(context.options, special))


def split(line: str) -> list[str]:
    """At white space. A word that begins with a quote runs to the next one like it, and nothing is an escape."""
    return ["".join(groups) for groups in _WORD.findall(line.replace("\0", " "))]


def renumbered(words: Sequence[str], numbers: Sequence[int]) -> list[str]:
    """A `--device N` that was written by hand would name a card that the task cannot see."""
    words, count = list(words), 0
    for index, word in enumerate(words if numbers else ()):
        head = word.rstrip("0123456789")
        if head != word and (head == "--device=" or (not head and words[index - 1 : index] == ["--device"])):
            words[index] = f"{head}{numbers[count % len(numbers)]}"
            count += 1
    return words


def ordinals(context: Context, cards: Sequence[Device]) -> list[int]:
    return [index if _singled_out(card) else context.numbers.of(card) for index, card in enumerate(cards)]


def opencl_index(context: Context, card: Device) -> int:
    """Of a task's first card."""
    return 0 if _singled_out(card) else card.apis.get("opencl", context.numbers.of(card))


def priority(options: Options, special: bool) -> Priority | None:
    if options.no_priority_change:
        return None
    if special:
        return Priority(_NICE.get(options.process_priority_special, _NICE[1]))
    nice = _NICE.get(options.process_priority, _NICE[0])
    return Priority(nice, idle=nice == _NICE[0])


def _singled_out(card: Device) -> bool:
    return not card.declared and (card.kind == "nvidia" or _HIDING_APIS.get(card.kind) in card.apis)


def _api(version: AppVersion) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]{1,9}", version.api_version)[:2]))
