"""`stoker simulate`"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import click

from stoker._cli.common import json_option, read_with, say, say_json
from stoker._cli.examples import Command
from stoker._model.errors import InputError

if TYPE_CHECKING:
    from stoker._emulator.live import Source
    from stoker._emulator.live_changes import Changes
    from stoker._emulator.live_report import Report, Run

MOST_DAYS = 1000
MOST_TASKS = 16  # on one card

_FOLDER = click.Path(path_type=Path, exists=True, file_okay=False)
_BUNDLE_S_A_DAY = 30.0  # of processor time


class _Trial(NamedTuple):
    changes: Changes
    gain: float | None
    days: float
    seed: int
    harsh: bool
    html: Path | None

    @property
    def has_changes(self) -> bool:
        return self.changes != type(self.changes)() or self.gain is not None


def _days(ctx: click.Context, param: click.Parameter, days: float) -> float:
    if not 0 < days <= MOST_DAYS:
        raise click.BadParameter(f"`{days:g}` will not do; write a number above 0, up to {MOST_DAYS}")
    return days


def _number(least: float, most: float) -> Callable[[str], float]:
    def read(word: str) -> float:
        with contextlib.suppress(ValueError):
            if least <= (number := float(word.removesuffix("%"))) <= most:
                return number
        raise ValueError(f"write a number from {least:g} to {most:g}")

    return read


def _tasks(word: str) -> int:
    if word not in map(str, range(1, MOST_TASKS + 1)):
        raise ValueError(f"write a whole number from 1 to {MOST_TASKS}")
    return int(word)


def _buffer(word: str) -> tuple[float, ...]:
    return tuple(map(_number(0, 100), word.split("+", 1)))


def _file(word: str) -> Path:
    if not (path := Path(word).expanduser()).is_file():
        raise ValueError("there is no such file")
    return path


def _named(read: Callable[[str], object]) -> Callable[[click.Context, click.Parameter, Sequence[str]], object]:
    """For an option that is given as NAME=VALUE, or as a bare value, any number of times."""

    def callback(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> object:
        pairs = (value.split("=", 1) if "=" in value else ("", value) for value in values)
        return {name: read_with(read)(ctx, param, word) for name, word in pairs}

    return callback


@click.command(
    cls=Command,
    epilog="stoker simulate /var/lib/boinc --tasks-per-card 2 --gain 15 --html timeline.html\n"
    "stoker simulate /var/lib/boinc --buffer 2+0.5 --share Einstein=300\n"
    "stoker simulate my_scenario --days 10 --seed 1 --json\n"
    "stoker simulate report.json",
)
@click.argument("folder", metavar="[DIR | BUNDLE]", required=False, type=click.Path(path_type=Path, exists=True))
@click.option("--dir", "data", type=_FOLDER, help="A data directory, in place of DIR.")
@click.option("--days", default=10.0, show_default=True, callback=_days, help="How long to simulate.")
@click.option("--seed", default=1, show_default=True, help="The same seed gives the same run.")
@click.option(
    "--harsh",
    is_flag=True,
    help="Add run times that vary, lost work, unlike and failing cards, and slow and empty projects.",
)
@click.option(
    "--tasks-per-card",
    metavar="[APP=]N",
    multiple=True,
    callback=_named(_tasks),
    help="Try N tasks on each card, for all apps or for one.",
)
@click.option(
    "--gain",
    metavar="PERCENT",
    callback=read_with(_number(-90, 1000)),
    help="How much more work a card then does in all.  [default: as measured, else 0]",
)
@click.option(
    "--buffer", "buffer_days", metavar="DAYS[+DAYS]", callback=read_with(_buffer), help="Try a least and extra buffer."
)
@click.option(
    "--cpu-limit",
    "cpu_limit_pct",
    metavar="PERCENT",
    callback=read_with(_number(1, 100)),
    help="Try using at most this part of the cores.",
)
@click.option(
    "--share", "shares", metavar="PROJECT=N", multiple=True, callback=_named(_number(0, 1e6)), help="Try a share."
)
@click.option("--without-card", "without_cards", metavar="CARD", multiple=True, help="Try leaving a card out.")
@click.option(
    "--app-config",
    "app_configs",
    metavar="[PROJECT=]FILE",
    multiple=True,
    callback=_named(_file),
    help="Try this app_config.xml.",
)
@click.option("--cc-config", metavar="FILE", callback=read_with(_file), help="Try this cc_config.xml.")
@click.option("--prefs", metavar="FILE", callback=read_with(_file), help="Try this global_prefs_override.xml.")
@click.option("--html", type=click.Path(path_type=Path, dir_okay=False), help="Draw a timeline for each device.")
@json_option
def simulate(
    folder: Path | None,
    data: Path | None,
    days: float,
    seed: int,
    harsh: bool,
    gain: float | None,
    html: Path | None,
    as_json: bool,
    **settings: object,
) -> None:
    """Run the client's scheduler on a simulated machine, and say how well it did.

    DIR is a BOINC data directory, which is only read, even while a client runs there. Or it is a scenario in the format
    of BOINC's client emulator. With settings to try, it is run as it is and as changed, side by side. A BUNDLE from
    `stoker doctor` is replayed: it shows why each card idled and, for a client, the days that follow.
    """
    from stoker._cli.simulated import say_figures, say_report
    from stoker._emulator import live_changes

    changes = live_changes.Changes(**cast("dict[str, Any]", {name: value for name, value in settings.items() if value}))
    trial = _Trial(changes, gain, days, seed, harsh, html)
    if folder and not folder.is_dir() and not data:
        _replay(folder, trial, as_json)
        return
    source = _read(folder, data)
    if source.scenario.world == "live" or trial.has_changes:
        report, runs = _compare(source, trial)
        show = partial(say_json if as_json else say_report, report)
    else:
        report, runs = _plain(source, trial)
        show = partial(say_json, runs[0].outcome.figures) if as_json else partial(say_figures, *runs[0])
    try:
        _finish(source, report, runs, html)
    finally:
        show()


def _compare(source: Source, trial: _Trial) -> tuple[Report, list[Run]]:
    from stoker._emulator import live_report

    return live_report.compare(source, trial.changes, trial.gain, days=trial.days, seed=trial.seed, harsh=trial.harsh)


def _plain(source: Source, trial: _Trial) -> tuple[Report, list[Run]]:
    from stoker import _emulator
    from stoker._emulator import live_report

    scenario = _emulator.harsher(source.scenario, trial.seed) if trial.harsh else source.scenario
    runs = [live_report.Run(scenario, _emulator.simulate(scenario, trial.days, trial.seed))]
    return live_report.report(runs, [], source.notes), runs


def _finish(source: Source, report: Report, runs: list[Run], html: Path | None) -> None:
    from stoker._emulator import drawing

    for warning in dict.fromkeys(source.notes.warnings):
        say(f"Warning: {warning}", err=True)
    try:
        if html:
            html.write_text(drawing.draw(report, runs), "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {html}: {error.strerror}.") from None


def _replay(path: Path, trial: _Trial, as_json: bool) -> None:
    from stoker._cli.simulated import say_replay, say_report
    from stoker._doctor import bundle, replay

    found, report = bundle.read(path), None
    if trial.changes.prefs:
        raise InputError("--prefs needs the data directory itself. With a bundle, try --buffer or --cpu-limit.")
    if found.scenario is None and (trial.has_changes or trial.harsh or trial.html):
        raise InputError(f"{path} holds no project with tasks to go by, so only its one moment can be replayed.")
    moment = replay.replay(found, path)
    if not as_json:
        say_replay(moment)
    with replay.distrusting(path, _BUNDLE_S_A_DAY * (1 + trial.days)):
        if source := replay.days_ahead(found, path):
            report, runs = _compare(source, trial)
            _finish(source, report, runs, trial.html)
    if as_json:
        say_json({"moment": moment, "days": report})
    elif report:
        say()
        say_report(report)


def _read(folder: Path | None, data: Path | None) -> Source:
    from stoker._emulator import live, read_scenario

    if folder and data:
        raise click.UsageError("Name the folder once: as DIR, or with --dir.")
    if not (folder or data or live.is_live(Path())):
        raise click.UsageError("Name a BOINC data directory or a scenario, as in `stoker simulate /var/lib/boinc`.")
    if folder is None or live.is_live(folder):
        return live.read_live(folder or data or Path())
    return live.Source(folder, read_scenario(folder, lambda words: say(f"Warning: {words}", err=True)), live.Notes())
