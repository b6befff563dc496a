"""A running client's answers to `status`, `why` and `devices`."""

from msgspec.structs import replace

from stoker._client.client import Client
from stoker._client.inquiry import project_view
from stoker._client.state import Project
from stoker._client.views import ClientStatus, ProjectView
from stoker._model import reasons as r
from stoker._model.devices import DeviceId
from stoker._station.requests import AskDevices, AskStatus, Request
from stoker._station.views import RunningJob, WaitingJob, Why
from stoker._wire.records import ResultState


async def answer(client: Client, request: Request) -> object:
    if isinstance(request, AskDevices) and request.order and request.order.device in client.station.devices:
        client.inbox.post(request.order)
    await client.inbox.caught_up()
    if isinstance(request, AskStatus):
        return _status(client)
    if isinstance(request, AskDevices):
        return client.station.view(_tasks_by_card(client))
    return _why(client, *request.job.split("/", 1))


def _status(client: Client) -> ClientStatus:
    station, name = client.station, client.results.roll.name
    running = tuple(
        RunningJob(
            name(task),
            name(run.start.variant.id),
            tuple(station.numbers[card] for card in run.start.cards),
            round(run.app.progress.elapsed_s, 3),
            station.why(station.host.explain(task) or r.Withdrawn()),
        )
        for task, run in client.results.runs.running.items()
    )
    reasons = {task: reason for task in station.host.first_waiting() if (reason := station.host.explain(task))}
    return ClientStatus(
        active=True,
        projects=tuple(_project(client, project) for project in client.context.state.projects.values()),
        running=running,
        waiting=tuple(WaitingJob(name(task), station.why(reason)) for task, reason in reasons.items()),
        devices=station.cards(_tasks_by_card(client)),
        problems=tuple(client.context.log.problems()),
    )


def _project(client: Client, project: Project) -> ProjectView:
    results, station = client.results, client.station
    view = project_view(project, lambda result: results.roll.id(project, result) in results.runs.running)
    fetch = {resource: station.why(reason) for resource, reason in station.host.explain_fetch(project.key).items()}
    return replace(view, fetch=fetch)


def _tasks_by_card(client: Client) -> dict[DeviceId, list[str]]:
    tasks: dict[DeviceId, list[str]] = {}
    for task, run in client.results.runs.running.items():
        for card in run.start.cards:
            tasks.setdefault(card, []).append(client.results.roll.name(task))
    return tasks


def _why(client: Client, key: str, name: str = "") -> Why:
    project = client.context.state.projects.get(key)
    if project is None or (result := project.results.get(name)) is None:
        return Why("reported", "it has been reported")
    if reason := client.station.host.explain(client.results.roll.id(project, result)):
        return client.station.why(reason)
    if not result.ready_to_report:
        return Why("uploading", "its outputs are being uploaded")
    outcome = "it succeeded" if result.state == ResultState.UPLOADED else f"it ended with status {result.exit_status}"
    return Why("to_report", f"{outcome}, and is reported with the next call to the project")
