"""Draws runs as one HTML file: a row for each card, and one for all the cores.

Time is cut into a fixed number of columns, so the file's size does not depend on the number of tasks. In each column
the projects are stacked by their part of the device. Outages hang from the top, and what is left blank is idle.
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files
from string import Template

from stoker._emulator.live_report import Report, Run, Table, tables
from stoker._emulator.timeline import Span
from stoker._model.units import DAY_S
from stoker._wording import text

COLUMNS = 720
CARD_HEIGHT, CORES_HEIGHT = 20, 60
LATE_HEIGHT = 5  # of the strip below a row

# Okabe and Ito's, which stay apart in every common kind of colour blindness. Their vermilion is kept for late tasks.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#f0e442")
_TEXTURES = ("", "M0 2h4", "M2 0v4", "M1.5 2h1", "M0 2h4M2 0v4")
_TICKS_S = [60 * minutes for minutes in (1, 5, 15, 30, 60, 180, 360, 720)] + [DAY_S * n for n in (1, 2, 5, 20, 100)]
_MOST_TICKS = 10

Spell = tuple[float, float]


def draw(report: Report, runs: Sequence[Run]) -> str:
    names = list(report.now.projects)
    titles = ["Now", "Changed"] if report.changed else ["Timeline"]
    keys = [_key(f'fill="url(#p{index})"', name, "project") for index, name in enumerate(names)]
    keys += [_key('class="idle"', "Idle"), _key('fill="url(#off)"', "Off, paused or out of order")]
    keys.append(_key('class="late" y="4"', "Below a row: a late task ran", height=4))
    notes = {"Assumed": report.assumed, "Left out": report.left_out}
    return Template(files(__package__).joinpath("drawing.html").read_text("utf-8")).substitute(
        heading=_text(report.heading),
        changes=f"<p>Changed: {_text('; '.join(report.changes))}.</p>" if report.changes else "",
        tables="".join(map(_table, tables(report))),
        patterns="".join(map(_pattern, range(len(names)))),
        legend="".join(keys),
        runs="".join(_run(title, run, names) for title, run in zip(titles, runs, strict=True)),
        notes="".join(
            f"<h2>{title}</h2><ul>{''.join(f'<li>{_text(note)}</li>' for note in each)}</ul>"
            for title, each in notes.items()
            if each
        ),
        columns=COLUMNS,
        duration=runs[0].outcome.timeline.duration_s,
    )


def _text(words: str) -> str:
    return escape(text.printable(words))


def _table(table: Table) -> str:
    head = "".join(f"<th>{_text(cell)}</th>" for cell in table[0])
    rows = (
        f"<tr><th>{_text(name)}</th>{''.join(f'<td>{cell}</td>' for cell in map(_text, cells))}</tr>"
        for name, *cells in table[1:]
    )
    return f"<table><thead><tr>{head}</tr></thead>{''.join(rows)}</table>".replace(" -&gt; ", " &rarr; ")


def _key(paint: str, name: str, kind: str = "state", height: int = 12) -> str:
    swatch = f'<svg viewBox="0 0 20 12" aria-hidden="true"><rect width="20" height="{height}" {paint}/></svg>'
    return f'<li class="{kind}">{swatch}{_text(name)}</li>'


def _pattern(index: int) -> str:
    """Once the colours run out, they come again with a texture."""
    round_, colour = divmod(index, len(_COLOURS))
    texture = f'<path d="{lines}" stroke="#000" opacity=".6"/>' if (lines := _TEXTURES[round_ % len(_TEXTURES)]) else ""
    tile = f'<rect x="-1" y="-1" width="6" height="6" fill="{_COLOURS[colour]}"/>{texture}'
    return f'<pattern id="p{index}" width="4" height="4" patternUnits="userSpaceOnUse">{tile}</pattern>'


def _run(title: str, run: Run, names: list[str]) -> str:
    scenario, timeline = run.scenario, run.outcome.timeline
    on_card = defaultdict[str, list[tuple[Span, float]]](list)
    for span in timeline.spans:
        for card in span.cards:
            on_card[card].append((span, span.share))
    rows = []
    for device in (card.device for card in scenario.cards):
        off = [*timeline.off, *timeline.cards_off.get(device.id, ())]
        rows.append(_row(f"Card {device.number}", device.model, _columns(run, names, on_card[device.id], off), names))
    on_cores = [(span, span.cpus / scenario.cores) for span in timeline.spans]
    cores = _columns(run, names, on_cores, timeline.off)
    rows.append(_row(text.count(scenario.cores, "core"), "", cores, names, scenario.cores))
    return f'<section><h2>{title}</h2><div class="run">{"".join(rows)}{_axis(timeline.duration_s)}</div></section>'


def _columns(run: Run, names: list[str], uses: list[tuple[Span, float]], off: list[Spell]) -> list[list[int]]:
    """For each column: late tasks, then in thousandths the time off and each project's use."""
    timeline = run.outcome.timeline
    width_s = timeline.duration_s / COLUMNS
    parts, gone = {name: [0.0] * COLUMNS for name in names}, [0.0] * COLUMNS
    late = [set[str]() for _ in range(COLUMNS)]
    for span, part in uses:
        for column, overlap in _overlaps((span.start_s, span.end_s), width_s):
            parts[span.project][column] += part * overlap
            if span.task in timeline.missed:
                late[column].add(span.task)
    for column, overlap in (pair for spell in off for pair in _overlaps(spell, width_s)):
        gone[column] += overlap
    columns = []
    for tasks, away, *used in zip(late, gone, *parts.values(), strict=True):
        fit = min(1.0, max(0.0, 1 - away) / (sum(used) or 1))  # GPU tasks may want more cores than there are
        tops = [round(1000 * top) for top in itertools.accumulate([0, away, *(fit * part for part in used)])]
        columns.append([len(tasks), *(high - low for low, high in itertools.pairwise(tops))])
    return columns


def _overlaps(spell: Spell, width_s: float) -> Iterator[tuple[int, float]]:
    start, end = spell[0] / width_s, spell[1] / width_s
    for column in range(int(start), min(int(end) + 1, COLUMNS)):
        if (overlap := min(end, column + 1) - max(start, column)) > 1e-9:
            yield column, overlap


def _row(name: str, model: str, columns: list[list[int]], names: list[str], cores: int = 0) -> str:
    height = CORES_HEIGHT if cores else CARD_HEIGHT
    shapes = [f'<rect class="idle" width="{COLUMNS}" height="{height}"/>']
    for index in reversed(range(len(names))):  # each is drawn from the floor, over those that lie above it
        if any(column[2 + index] for column in columns):
            tops = (height - height * sum(column[2 : 3 + index]) / 1000 for column in columns)
            shapes.append(_area(tops, height, f'fill="url(#p{index})"'))
    shapes.append(_area((height * column[1] / 1000 for column in columns), 0, 'fill="url(#off)"'))
    strip = (height + (LATE_HEIGHT - 1 if column[0] else 1) for column in columns)
    shapes.append(_area(strip, height + 1, 'class="late"'))
    allowed = sum(1000 - column[1] for column in columns)
    idle = f"{1 - sum(sum(column[2:]) for column in columns) / allowed:.1%} idle" if allowed else "never allowed"
    runs = json.dumps(
        [[len(list(same)), *column] for column, same in itertools.groupby(columns)], separators=(",", ":")
    )
    return (
        f'<div class="name"><b>{name}</b> <span>{idle}</span><small>{_text(model)}</small></div>'
        f'<svg class="row" viewBox="0 0 {COLUMNS} {height + LATE_HEIGHT}" tabindex="0" role="img"'
        f' aria-label="{name}, {idle}" data-cores="{cores}" data-runs="{runs}">{"".join(shapes)}</svg>'
    )


def _area(edges: Iterable[float], base: int, paint: str) -> str:
    """Between the base and each column's edge."""
    steps = [(edge, len(list(same))) for edge, same in itertools.groupby(round(edge, 1) for edge in edges)]
    if all(edge == base for edge, _ in steps):
        return ""
    return f'<path {paint} d="M0 {base}{"".join(f"V{edge:g}h{width}" for edge, width in steps)}V{base}z"/>'


def _axis(duration_s: float) -> str:
    step_s = next(step for step in _TICKS_S if duration_s / step <= _MOST_TICKS)
    unit_s, unit = (DAY_S, "d") if step_s >= DAY_S else (3600, "h") if step_s >= 3600 else (60, "min")
    ticks = (
        f'<span style="left:{at / duration_s:.2%}">{at // unit_s} {unit}</span>'
        for at in range(0, int(duration_s) + 1, step_s)
    )
    return f'<div></div><div class="axis">{"".join(ticks)}</div>'
