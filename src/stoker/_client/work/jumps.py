"""What follows when the machine's clock is set.

No time is taken to have passed, so stored deadlines move with the clock, and no task or upload is given up. That is
wrong if the machine really stood still, as a virtual one can; so each project's next reply has the last word.
"""

from collections.abc import Iterable

from stoker._client.clock import JUMP_S
from stoker._client.context import Context
from stoker._client.state import Project
from stoker._client.talk import Outcome
from stoker._wire.records import Result
from stoker._wording.text import duration


class Jumps:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._leads: dict[str, float] = {}  # of our clock over each project's, as its deadlines have it
        self._in_doubt: set[str] = set()

    def look(self) -> None:
        if not (jump_s := self._context.clock.jumped_s()):
            return
        way = "forward" if jump_s > 0 else "back"
        self._context.log.say(f"The clock was set {way} by {duration(abs(jump_s))}. Each task keeps the time it had")
        for project in self._context.state.projects.values():
            self._leads[project.key] = self._leads.get(project.key, 0.0) + jump_s
            self._in_doubt.add(project.key)
            _move(project, project.results.values(), jump_s)
            for file in project.files.values():
                if file.transfer and file.transfer.first_request_time:
                    file.transfer.first_request_time += jump_s
                    project.save(file)

    def settle(self, project: Project, outcome: Outcome) -> bool:
        """Returns whether the reply has moved the deadlines of the tasks that it did not bring."""
        error_s = outcome.clock_lead_s - self._leads.get(project.key, 0.0)
        wrong = project.key in self._in_doubt and abs(error_s) >= JUMP_S
        self._leads[project.key] = outcome.clock_lead_s
        self._in_doubt.discard(project.key)
        if wrong:
            fresh = {result.name for result in (*outcome.arrived, *outcome.changed)}
            _move(project, [result for result in project.results.values() if result.name not in fresh], error_s)
        return wrong


def _move(project: Project, results: Iterable[Result], seconds: float) -> None:
    for result in results:
        result.report_deadline += seconds
        project.save(result)
