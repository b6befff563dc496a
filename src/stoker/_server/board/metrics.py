"""The server's metrics. Counters are this process's, and gauges the whole project's. No label holds anyone's text."""

import bisect
import itertools
import re
import time
from collections.abc import Mapping

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.core import HistogramMetricFamily, Metric

from stoker._model.batch import JobState
from stoker._model.errors import StateError
from stoker._server.board import hosts, progress
from stoker._server.board.reader import Reader
from stoker._server.engine import Engine
from stoker._store import Database, Layout
from stoker._web.metrics import counter, exposition, gauge

_BOUNDS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_CALLS = ("served", "bad_key", "malformed", "down", "busy")


class Metrics:
    def __init__(self, engine: Engine, reader: Reader, layout: Layout) -> None:
        self._engine, self._reader, self._layout = engine, reader, layout
        self._calls_within, self._calls_s = [0] * (len(_BOUNDS_S) + 1), 0.0
        self._accepted = 0
        engine.accepted.append(self._count_accepted)

    def timed(self, call: Handler) -> Handler:
        async def timed(request: web.Request) -> web.StreamResponse:
            began = time.perf_counter()
            response = await call(request)
            self._calls_s += (took_s := time.perf_counter() - began)
            self._calls_within[bisect.bisect_left(_BOUNDS_S, took_s)] += 1
            return response

        return timed

    async def answer(self, request: web.Request) -> web.Response:
        try:
            stored = await self._of_the_project()
        except StateError:
            stored = []
        up = gauge("store_up", "Whether the database could be read.", int(bool(stored)))
        return exposition("server", [*self._of_this_process(), up, *stored])

    def _count_accepted(self, batch: int, job: int) -> None:
        self._accepted += 1

    def _of_this_process(self) -> list[Metric]:
        engine = self._engine
        times = HistogramMetricFamily("stoker_scheduler_call_seconds", "From a call's headers to its reply.")
        buckets = zip((*map(str, _BOUNDS_S), "+Inf"), itertools.accumulate(self._calls_within), strict=True)
        times.add_metric([], list(buckets), self._calls_s)
        calls = _labelled(dict.fromkeys(_CALLS, 0) | engine.calls)
        results = _labelled({outcome: engine.tasks[outcome] for outcome in ("succeeded", "failed")})
        refusals = _labelled({re.sub(r"\B(?=[A-Z])", "_", kind).lower(): n for kind, n in engine.refusals.items()})
        return [
            counter("scheduler_calls", "Scheduler calls.", calls, ["outcome"]),
            times,
            counter("tasks_sent", "Tasks sent to hosts.", engine.tasks["sent"]),
            counter("results", "Tasks that hosts have reported.", results, ["outcome"]),
            counter("jobs_accepted", "Jobs whose outputs have been accepted.", self._accepted),
            counter("refusals", "Calls in which some work was refused.", refusals, ["reason"]),
        ]

    async def _of_the_project(self) -> list[Metric]:
        heads = await self._reader.shared(progress.heads)
        batches = await progress.of(self._reader, self._layout, heads)
        jobs = _labelled({state.value: sum(getattr(each.jobs, state) for each in batches) for state in JobState})
        unfinished = sum(each.is_unfinished for each in heads)
        by_state = _labelled({"unfinished": unfinished, "finished": len(heads) - unfinished})
        census, (backlog, lag_s) = await self._reader.shared(hosts.census), await self._reader.shared(_backlog)
        return [
            gauge("jobs", "Jobs of all batches.", jobs, ["state"]),
            gauge("batches", "Batches.", by_state, ["state"]),
            gauge("hosts", "Hosts.", _labelled(census), ["state"]),
            gauge("judging_backlog", "Jobs that the server has yet to look at.", backlog),
            gauge("judging_lag_seconds", "How long the first of them has been due.", lag_s),
        ]


def _labelled(counts: Mapping[str, int]) -> dict[tuple[str, ...], float]:
    return {(label,): count for label, count in counts.items()}


def _backlog(db: Database) -> tuple[int, float]:
    count, first_due_at = db.execute("SELECT count(*), min(due_at) FILTER (WHERE due_at > 0) FROM chore").fetchone()
    return count, max(0.0, time.time() - first_due_at) if first_due_at else 0.0
