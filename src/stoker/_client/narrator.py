"""Puts what the core decides into the event log, and raises a notice for what the user should see."""

from collections.abc import Callable

from stoker import __version__
from stoker._client.context import Context
from stoker._client.work.roll import Roll
from stoker._model import commands as c
from stoker._model import reasons as r
from stoker._model.devices import DeviceId
from stoker._model.events import Activity, Pause
from stoker._model.work import Outcome
from stoker._station.station import Station
from stoker._wire.records import name_of
from stoker._wording import text

_BREAKDOWNS = (r.Faulty, r.ProbeFailed, r.FailsTasks)


class Narrator:
    def __init__(self, context: Context, station: Station, roll: Roll) -> None:
        self._context = context
        self._log = context.log
        self._station = station
        self._roll = roll
        self._listed: set[DeviceId] = set()

    def introduce(self, cores: int) -> None:
        self._log.say(
            f"stoker {__version__} is starting in {self._context.folder.root}, with {text.count(cores, 'core')}"
        )
        self.list_cards()
        for line in self._station.notes or (() if self._listed else ["No GPU was found"]):
            self._log.say(line)
        for project in self._context.state.projects.values():
            facts, tasks = project.facts, text.count(len(project.results), "task")
            self._log.say(
                f"URL {project.url}; computer ID {facts.hostid}; share {facts.resource_share:g}; {tasks}", project
            )
        if not self._context.state.projects:
            self._log.say("No project is attached. Add one with `boinccmd --project_attach URL KEY`, or in the Manager")

    def list_cards(self) -> None:
        for card in self._context.devices.values():
            if card.id not in self._listed:
                self._listed.add(card.id)
                facts = [
                    f"{name_of(card.kind)} device {self._context.numbers.of(card)}",
                    f"capability {text.capability(card.capability)}" if card.capability else "",
                    text.size(card.vram_bytes) if card.vram_bytes else "",
                    card.id,
                ]
                self._log.say(f"Card {card.number}: {card.model} ({', '.join(filter(None, facts))})")

    def tell_activity(self, before: Activity, now: Activity) -> None:
        self._tell_pause("computation", before.tasks, now.tasks)
        self._tell_pause("GPU computation", before.gpu_tasks, now.gpu_tasks)
        self._tell_pause("network activity", before.network, now.network, r.NetworkPaused)

    def tell(self, news: c.Change | c.Command) -> None:
        words = self._station.words
        match news:
            case c.CardChanged():
                self._tell_card(news.device, news.reason)
            case c.VariantKeptOff():
                self._log.alert(text.sentence(words(news.reason)))
            case c.TaskStrayed():
                self._about(news.task, f"uses {self._station.place([news.device])}, which it was not given", alert=True)
            case c.TaskStalled():
                self._about(news.task, f"seems stuck: {words(news.reason)}")
            case c.AttemptEnded() if news.outcome in (Outcome.FAILED, Outcome.EXCUSED) or _asked_to_wait(news.reason):
                self._about(news.task, f"ended early: {words(news.reason)}")
            case c.StopTask() if not isinstance(news.reason, r.Withdrawn | r.ShuttingDown):
                self._about(news.task, f"is told to quit: {words(news.reason)}")

    def _tell_pause(
        self, what: str, before: Pause | None, now: Pause | None, reason: Callable[[Pause], r.Reason] = r.AllPaused
    ) -> None:
        if now and not (before and before.cause is now.cause):
            self._log.say(f"Suspending {what}: {self._station.words(reason(now))}")
        elif before and not now:
            self._log.say(f"Resuming {what}")

    def _tell_card(self, device: DeviceId, reason: r.Reason) -> None:
        card = self._context.devices[device]
        words = f"Card {card.number} ({card.model}): {self._station.words(reason)}"
        if isinstance(reason, _BREAKDOWNS):
            self._log.alert(words, topic=device)
        else:
            self._log.settle(device)
            self._log.say(words)

    def _about(self, task: str, words: str, *, alert: bool = False) -> None:
        if found := self._roll.find(task):
            project, result = found
            if alert:
                self._log.alert(f"Task {result.name} {words}", project, topic="stray")
            else:
                self._log.say(f"Task {result.name} {words}", project)


def _asked_to_wait(reason: r.Reason) -> bool:
    return isinstance(reason, r.Exited) and reason.exit.retry_after_s is not None
