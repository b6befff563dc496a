"""The HTML timeline, read as a browser would parse it."""

import json
from html.parser import HTMLParser
from pathlib import Path

from stoker._emulator.drawing import COLUMNS, draw
from stoker._emulator.figures import Meter
from stoker._emulator.live import Notes
from stoker._emulator.live_report import Run, report
from stoker._emulator.scenario import Card, Project, Scenario
from stoker._emulator.timeline import Span, Timeline
from stoker._emulator.world import Outcome
from stoker._model.devices import Device
from stoker._model.units import DAY_S

SCENARIOS = Path(__file__).resolve().parents[2] / "benchmarks/scheduling/scenarios"
QUARTER_S = DAY_S / 4


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)
        self.rows = [attributes for _, attributes in self.tags if attributes.get("class") == "row"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def span(task, project, start_s, end_s, cpus=1.0, cards=(), share=0.0):
    where = {"cpus": cpus, "cards": cards, "share": share}
    return Span(task=task, project=project, app="app", start_s=start_s, end_s=end_s, ended_by=None, **where)


def drawn(timeline, names=("a", "b"), cores=4, cards=1, model="Big"):
    scenario = Scenario(
        name=model,
        cores=cores,
        core_flops=1e9,
        ram_bytes=1 << 34,
        projects=tuple(Project(url=name, name=name, apps=()) for name in names),
        cards=tuple(Card(Device(id=str(n), number=n, kind="nvidia", model=model)) for n in range(cards)),
    )
    runs = [Run(scenario, Outcome(Meter(scenario).figures(timeline.duration_s, 0.0), timeline, {}))]
    return draw(report(runs, [model], Notes(assumed=[model], left_out=[model])), runs)


def test_rows_show_each_projects_part_and_idle_time_outages_and_late_tasks():
    spans = [span("1", "a", 0, QUARTER_S, 1, ("0",), 0.5), span("2", "b", 0, 2 * QUARTER_S, 2)]
    off, card_off = [(2 * QUARTER_S, 3 * QUARTER_S)], {"0": [(3 * QUARTER_S, DAY_S)]}
    page = Page(drawn(Timeline(DAY_S, spans, off=off, cards_off=card_off, missed={"2"})))
    assert [row["aria-label"] for row in page.rows] == ["Card 0, 75.0% idle", "4 cores, 58.3% idle"]
    quarter = COLUMNS // 4
    assert [json.loads(row["data-runs"]) for row in page.rows] == [  # columns, late tasks, off, a, b
        [[quarter, 0, 0, 500, 0], [quarter, 0, 0, 0, 0], [2 * quarter, 0, 1000, 0, 0]],
        [[quarter, 1, 0, 250, 500], [quarter, 1, 0, 0, 500], [quarter, 0, 1000, 0, 0], [quarter, 0, 0, 0, 0]],
    ]
    shapes = [(each.get("fill") or each.get("class"), each["d"]) for tag, each in page.tags if tag == "path"]
    assert ("url(#p0)", "M0 20V10h180V20h540V20z") in shapes
    assert ("url(#off)", "M0 0V0h360V20h360V0z") in shapes
    assert ("late", "M0 61V64h360V61h360V61z") in shapes
    assert {"0 h", "12 h", "24 h"} <= set(page.texts)


def test_names_stay_text_and_nothing_comes_from_outside():
    name = """</script><img src="x" onerror='alert(1)'> $runs & co"""
    timeline = Timeline(DAY_S, [span("1", name, 0, 600)])
    page, plain = Page(drawn(timeline, (name, "b"), model=name)), Page(drawn(Timeline(DAY_S, [span("1", "a", 0, 600)])))
    assert page.tags == plain.tags
    assert page.texts.count(name) == 5  # in the table, the legend, the card's row and both notes
    assert not [each for _, each in page.tags if each.keys() & {"src", "href"}]


def test_ten_days_of_a_large_host_make_a_small_file():
    names = [f"p{index}" for index in range(8)]
    spans = [
        span(f"{lane} {start}", names[(lane * start) % 11 % 8], start, start + 4000, 1, (str(lane),) * (lane < 8), 1)
        for lane in range(256)
        for start in range(lane, 10 * DAY_S - 4000, 4100 + lane)
    ]
    html = drawn(Timeline(10 * DAY_S, spans), names, cores=256, cards=8)
    assert len(spans) > 50_000 and len(html) < 400_000
    assert len(Page(html).rows) == 9


def test_command_draws_both_runs_with_the_outages_of_the_world(stoker):
    words = "--days", 2, "--without-card", 0, "--html", "out.html"
    figures = stoker.json("simulate", SCENARIOS / "16_host_on_40pct", *words)["now"]["figures"]
    page = Page((stoker.folder / "out.html").read_text())
    assert [row["aria-label"].partition(",")[0] for row in page.rows] == ["Card 0", "4 cores", "4 cores"]
    off = sum(columns * part for columns, _, part, *_ in json.loads(page.rows[0]["data-runs"])) / COLUMNS / 1000
    assert abs(1 - off - figures["active_frac"]) < 0.001
