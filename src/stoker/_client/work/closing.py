"""Records how a task has ended, and only then empties its slot. It waits for as long as the disk cannot be written."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from stoker._client.apps import Apps
from stoker._client.context import Context
from stoker._client.state import Project
from stoker._client.work.files import Files
from stoker._client.work.roll import Roll
from stoker._client.work.shaping import Shaper
from stoker._model.errors import StateError
from stoker._model.work import TaskId
from stoker._station.inbox import Inbox
from stoker._wire.records import Result, ResultState, Status

_ABORTS = (Status.ABORTED_BY_CLIENT, Status.ABORTED_BY_PROJECT, Status.ABORTED_BY_USER, Status.NOT_STARTED)
_AFTER_DISK_TROUBLE_S = 10.0
_GIVE_WAY_S = 0.015  # to the start of the next task, for which a card is waiting
_TURNS_TO_SHARE = 6  # of that length, for which a success waits for another's commit


class Closing:
    def __init__(
        self,
        context: Context,
        inbox: Inbox,
        roll: Roll,
        shaper: Shaper,
        files: Files,
        apps: Apps,
        closed: Callable[[Project, list[Result]], None],
    ) -> None:
        """`closed` gets the result, unless its project has been reset or detached meanwhile."""
        self.under_way: set[TaskId] = set()
        self.count = 0
        self._context, self._inbox, self._closed = context, inbox, closed
        self._roll, self._shaper, self._files, self._apps = roll, shaper, files, apps

    def close(self, project: Project, result: Result, status: int, message: str | None) -> None:
        self.under_way.add(task := self._roll.id(project, result))
        self._inbox.spawn(self._conclude(task, project, result, status, message))

    async def _conclude(self, task: TaskId, project: Project, result: Result, status: int, message: str | None) -> None:
        slot = active.slot if (active := project.active.get(result.name)) else None
        settled = False
        await asyncio.sleep(_GIVE_WAY_S)
        while self._roll.find(task):  # unless the project is reset or detached meanwhile
            try:
                if not settled:
                    await self._apps.conclude(project, result, status, message)
                    if self._roll.find(task):
                        self._settle(project, result, status, message)
                        settled = True
                await self._committed(_TURNS_TO_SHARE if status == 0 else 1)
            except (OSError, StateError) as error:
                self._context.log.alert(f"Cannot record the end of a task, and will try again: {error}", topic="end")
                await asyncio.sleep(_AFTER_DISK_TROUBLE_S)
                continue
            self._context.log.settle("end")
            if settled and slot is not None:
                self._apps.clear_slot(slot)  # with its finish file, now that the end is stored
            break
        self.under_way.discard(task)
        self.count += 1
        self._closed(project, [result] if self._roll.find(task) else [])

    async def _committed(self, turns: int) -> None:
        """On a busy machine, the commit with which another task starts serves for this one too."""
        state, before = self._context.state, self._context.state.commits
        for _ in range(turns):
            await asyncio.sleep(_GIVE_WAY_S)
            if state.commits != before:
                return
        state.commit()

    def _settle(self, project: Project, result: Result, status: int, message: str | None) -> None:
        facts, say = project.facts, self._context.log.say
        result.exit_status = status
        if status == 0:
            result.state = ResultState.UPLOADING
            facts.njobs_success += 1
            self._files.trust(project)
            self._log_job(project, result)
            say(f"Computation for task {result.name} finished", project)
        else:
            result.state = ResultState.ABORTED if status in _ABORTS else ResultState.FAILED
            facts.njobs_error += 1
            self._files.stop_sending(project, result)
            verb = "was aborted" if status in _ABORTS else "failed"
            say(f"Task {result.name} {verb}: {message or f'exit status {status}'}", project)
        facts.elapsed_time += result.final_elapsed_time
        project.save(result, facts)
        if active := project.active.get(result.name):
            project.drop(active)

    def _log_job(self, project: Project, result: Result) -> None:
        """In the stock client's format, which statistics tools read."""
        workunit, version = project.workunits[result.wu_name], self._shaper.version(project, result)
        estimate_s = workunit.rsc_fpops_est / version.flops if version else 0.0
        line = (
            f"{time.time():.0f} ue {estimate_s:f} ct {result.final_cpu_time:f} fe {workunit.rsc_fpops_est:.0f}"
            f" nm {result.name} et {result.final_elapsed_time:f} es 0\n"
        )
        with contextlib.suppress(OSError), self._context.folder.about(project.url, "job_log", "txt").open("a") as log:
            log.write(line)
