"""A machine's metrics. Their names and labels are public; no label holds a job's name, so the series stay few."""

from collections.abc import Callable, Iterator

from prometheus_client.core import Metric

from stoker._station.sights import Overview, Share
from stoker._station.views import CardView
from stoker._web.metrics import counter, gauge


def of(overview: Overview) -> Iterator[Metric]:
    yield gauge("active", "1 while a run or client is working in the directory.", overview.active)
    if overview.role == "run":
        jobs = {(overview.name, state): count for state, count in overview.counts.items()}
        yield gauge("jobs", "The batch's jobs.", jobs, ("batch", "state"))
        yield gauge("eta_seconds", "Until the batch should end.", {(overview.name,): overview.eta_s}, ("batch",))
    else:
        yield from _of_projects(overview)
    if overview.active:
        yield gauge("cores", "The cores that stoker found.", overview.cores)
        yield gauge("cores_reserved", "By the running tasks.", sum(job.cpus or 0 for job in overview.running))
        yield from _of_cards(overview)


def _of_cards(overview: Overview) -> Iterator[Metric]:
    def each(value: Callable[[CardView], float | None]) -> dict[tuple[str, ...], float | None]:
        return {(str(card.number),): value(card) for card in overview.cards}

    facts = {(str(card.number), card.id, card.model, card.state): 1 for card in overview.cards}
    yield gauge("card_info", "Which card has this number, and its state.", facts, ("card", "id", "model", "state"))
    yield gauge("card_healthy", "0 if it is quarantined or lost.", each(lambda card: card.health == "ok"), ["card"])
    yield gauge("card_tasks", "The tasks that are placed on it.", each(lambda card: len(card.jobs)), ["card"])
    yield gauge("card_memory_bytes", "Its memory.", each(lambda card: card.memory_bytes), ["card"])
    yield gauge("card_memory_free_bytes", "As its driver says.", each(lambda card: card.free_bytes), ["card"])
    yield gauge("card_temperature_celsius", "As its driver says.", each(lambda card: card.temperature_c), ["card"])
    usage = {str(card.number): overview.usage[card.id] for card in overview.cards if card.id in overview.usage}
    busy = {(card,): used.busy_s for card, used in usage.items()}
    yield counter("card_busy_seconds", "Time with a task running.", busy, ["card"])
    idle = {(card, reason): seconds for card, used in usage.items() for reason, seconds in used.idle_s.items()}
    yield counter("card_idle_seconds", "Time with none, by the scheduler's reason.", idle, ("card", "reason"))


def _of_projects(overview: Overview) -> Iterator[Metric]:
    def each(value: Callable[[Share], float | None]) -> dict[tuple[str, ...], float | None]:
        return {(project.url,): value(project) for project in overview.projects}

    tasks = {(project.url, state): count for project in overview.projects for state, count in project.tasks.items()}
    yield gauge("tasks", "The tasks that the client holds.", tasks, ("project", "state"))
    yield gauge("tasks_at_risk", "Those that may miss their deadlines.", overview.at_risk)
    yield counter("tasks_done", "Since the project was attached.", each(lambda project: project.done), ["project"])
    yield counter("tasks_failed", "Since the project was attached.", each(lambda project: project.failed), ["project"])
    yield gauge("share_wanted_ratio", "Its part of the shares.", each(lambda project: project.wanted), ["project"])
    yield gauge("share_received_ratio", "Its part of recent use.", each(lambda project: project.received), ["project"])
