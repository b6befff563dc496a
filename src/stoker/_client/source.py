"""A client's directory as the dashboard sees it: from the client if it is running, and else from its store."""

import socket

from stoker._client import sights as records
from stoker._client.datadir import DataDir
from stoker._client.inquiry import stored
from stoker._client.state import Project
from stoker._model.errors import InputError
from stoker._station import sights
from stoker._station.requests import AskJob, AskJobs, AskLog, AskOverview, AskTimeline, Give, ask
from stoker._store import Layout
from stoker._system.files import is_locked
from stoker._wire.records import Result


class ClientSource:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def overview(self) -> sights.Overview:
        if live := ask(self._layout, AskOverview(), sights.Overview):
            return live
        with stored(self._layout.root) as state:
            shares = records.shares(state, _never, {key: p.standing.usage for key, p in state.projects.items()})
            late = sum(records.is_late(*each) for each in state.results())
        name, counts = socket.gethostname(), records.counts(shares)
        return sights.Overview(
            role="client", name=name, active=False, counts=counts, at_risk=late, projects=tuple(shares)
        )

    def jobs(self, wanted: sights.Filter) -> sights.Jobs:
        if live := ask(self._layout, AskJobs(wanted), sights.Jobs):
            return live
        with stored(self._layout.root) as state:
            return records.page(state, wanted, _never, records.is_late, _row)

    def job(self, id: str, attempt: int | None) -> sights.JobDetail:
        if live := ask(self._layout, AskJob(id), sights.JobDetail):
            return live
        if is_locked(self._layout.lock):
            raise records.gone(id)
        with stored(self._layout.root) as state:
            project, result = records.find(state, id)
            return records.detail(DataDir(self._layout.root), project, result, _row(project, result))

    def timeline(self, window_s: float) -> sights.Timeline:
        return ask(self._layout, AskTimeline(window_s), sights.Timeline) or sights.Timeline(0.0, 0.0, [])

    def log(self) -> list[sights.Line]:
        return ask(self._layout, AskLog(), list[sights.Line]) or []

    def give(self, order: sights.Order) -> sights.Receipt:
        if receipt := ask(self._layout, Give(order), sights.Receipt):
            return receipt
        raise InputError("No `stoker client` is running here.")


def _never(project: Project, result: Result) -> bool:
    return False


def _row(project: Project, result: Result) -> sights.Job:
    return records.row(project, result, False, records.is_late(project, result))
