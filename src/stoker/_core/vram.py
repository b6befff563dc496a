"""How much of a card's memory is free for one more task.

Each of our tasks is charged what it declared or what it is seen to use, whichever is more. The rest of what the
driver reports as used belongs to other programs. The hard part is not to count our own tasks twice when the driver
does not say whose memory is whose, as in most containers. Then memory up to the declared size of the tasks that we
cannot see is taken to be theirs, but never the memory that was already in use before they started.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stoker._model.devices import Device
from stoker._model.work import TaskId


@dataclass(slots=True)
class Vram:
    declared: dict[TaskId, int] = field(default_factory=dict)
    seen: dict[TaskId, int] = field(default_factory=dict)
    exited_at: dict[TaskId, float] = field(default_factory=dict)  # tasks that keep their claim for now
    last_exit_at: float = float("-inf")  # of a task or a check
    others_bytes: int = 0  # all that no task of ours accounts for
    other_pids: tuple[int, ...] = ()
    listed_bytes: int = 0  # the part of it that those processes hold
    unlisted_bytes: int = 0  # the part that is in no process's name, but is surely not our tasks'

    def free_bytes(self, total_bytes: int) -> int:
        ours = sum(max(size, self.seen.get(task, 0)) for task, size in self.declared.items())
        return max(0, total_bytes - self.others_bytes - ours)

    def exited(self, now: float, task: TaskId) -> None:
        self.exited_at[task] = self.last_exit_at = now

    def release(self, task: TaskId) -> None:
        del self.declared[task]
        self.seen.pop(task, None)
        self.exited_at.pop(task, None)

    def observe(self, device: Device, as_of: float, owners: Mapping[int, TaskId | None], checking: bool) -> None:
        present = [task for task in self.declared if self.exited_at.get(task, float("inf")) > as_of]
        steady = not checking and self.last_exit_at <= as_of  # nothing of ours came or went during the reading
        processes = device.processes or ()
        self.seen = {}
        for process in processes:
            if (owner := owners.get(process.pid)) and owner in self.declared and process.used_bytes is not None:
                self.seen[owner] = self.seen.get(owner, 0) + process.used_bytes
        unseen = [task for task in present if task not in self.seen]

        def is_others(pid: int) -> bool:
            if owner := owners.get(pid):
                return owner not in self.declared
            return pid in owners or pid in self.other_pids or (steady and not present)

        others = [process for process in processes if is_others(process.pid)]
        self.other_pids = tuple(process.pid for process in others)
        self.listed_bytes = sum(process.used_bytes or 0 for process in others)
        used = 0 if device.vram_bytes is None or device.free_bytes is None else device.vram_bytes - device.free_bytes
        rest = max(0, used - sum(self.seen.values()) - self.listed_bytes)
        self.unlisted_bytes = rest if steady and not unseen else min(self.unlisted_bytes, rest)
        unexplained = rest - sum(self.declared[task] for task in unseen)
        self.others_bytes = self.listed_bytes + max(self.unlisted_bytes, unexplained)
