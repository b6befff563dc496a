"""How far an app has got, by its own reports and by /proc.

There is no message for a checkpoint: the sign of one is that the CPU time reported for the last has changed.
"""

import math
import time
from collections.abc import Sequence

from msgspec.structs import replace

from stoker._abi.channels import Report, amount
from stoker._abi.markup import block, leaves, parse
from stoker._client.apps.slot import TASK_STATE, Slot
from stoker._client.apps.task import Task
from stoker._client.datadir import project_key
from stoker._model.work import Progress
from stoker._system.processes import Process
from stoker._wire.records import ActiveTask

# The fields of an ActiveTask in boinc_task_state.xml, by their tags.
_SAVED = {
    "checkpoint_cpu_time": "checkpoint_cpu_time",
    "checkpoint_elapsed_time": "checkpoint_elapsed_time",
    "fraction_done": "checkpoint_fraction_done",
    "peak_working_set_size": "peak_working_set_size",
    "peak_swap_size": "peak_swap_size",
    "peak_disk_usage": "peak_disk_usage",
}


class Meter:
    def __init__(self, active: ActiveTask) -> None:
        self.active = active
        self.began = replace(active)  # as it was at this start
        self.report: Report | None = None
        self.measured_cpu_s = 0.0  # in this start
        self.ram_bytes = self.virtual_bytes = 0
        self._fraction = active.checkpoint_fraction_done
        self._elapsed_s = active.checkpoint_elapsed_time  # until it last began to run
        self._running_since: float | None = None
        self._counted_cpu_s = 0.0  # of the processes at the last count
        self._alive_at = 0.0  # in elapsed time
        self._silent_s = 0.0

    @property
    def elapsed_s(self) -> float:
        return self._elapsed_s + (0.0 if self._running_since is None else time.monotonic() - self._running_since)

    @property
    def progress(self) -> Progress:
        reported_s = self.report.current_cpu_time if self.report else 0.0
        return Progress(
            fraction=self._fraction,
            elapsed_s=self.elapsed_s,
            cpu_s=reported_s or self.began.checkpoint_cpu_time + self.measured_cpu_s,
            saved_s=self.active.checkpoint_elapsed_time,
            saved_fraction=self.active.checkpoint_fraction_done,
            ram_bytes=self.ram_bytes,
            silent_s=self._silent_s,
        )

    def clock(self, running: bool) -> None:
        self._elapsed_s = self.elapsed_s
        self._running_since = time.monotonic() if running else None

    def hear(self, report: Report) -> bool:
        """Whether it tells of a new checkpoint."""
        active, saved_s = self.active, report.checkpoint_cpu_time
        self.report, self._alive_at = report, self.elapsed_s
        self._fraction = report.fraction_done or self._fraction
        # What an app was told at its start comes back rounded.
        if not saved_s or math.isclose(saved_s, active.checkpoint_cpu_time, rel_tol=1e-6, abs_tol=1e-6):
            return False
        active.checkpoint_cpu_time, active.checkpoint_elapsed_time = saved_s, self.elapsed_s
        active.checkpoint_fraction_done, active.restarts = self._fraction, 0
        return True

    def count(self, living: Sequence[Process]) -> None:
        self.ram_bytes = sum(process.resident_bytes for process in living)
        self.virtual_bytes = sum(process.virtual_bytes for process in living)
        self.active.peak_working_set_size = max(self.active.peak_working_set_size, float(self.ram_bytes))
        self.active.peak_swap_size = max(self.active.peak_swap_size, float(self.virtual_bytes))
        if living:
            self.count_cpu(sum(process.cpu_s for process in living))
        self._silent_s = self.elapsed_s - self._alive_at if self.report else 0.0

    def count_cpu(self, total_s: float) -> None:
        """The total falls when a process ends that no other of the task's waits for."""
        if total_s > self._counted_cpu_s:
            self.measured_cpu_s += total_s - self._counted_cpu_s
            self._alive_at = self.elapsed_s
        self._counted_cpu_s = total_s


def write_task_state(task: Task, slot: Slot, active: ActiveTask) -> None:
    figures = leaves(**{tag: getattr(active, field) for tag, field in _SAVED.items()})
    names = leaves(project_master_url=task.project.url, result_name=task.result.name)
    slot.write(TASK_STATE, block("active_task", names, figures))


def read_task_state(task: Task, slot: Slot, active: ActiveTask) -> None:
    """The stock client writes this file at each checkpoint, and its own state far less often."""
    saved = parse(slot.read(TASK_STATE) or "").find("active_task")
    owner = saved and (project_key(saved.get("project_master_url")), saved.get("result_name"))
    if saved and owner == (task.project.key, task.result.name):
        for tag, field in _SAVED.items():
            setattr(active, field, max(getattr(active, field), amount(saved.get(tag))))
