"""A buffer that is longer than some project's deadlines.

What that project cannot hold would go to the others, whose tasks would grow urgent and take its share. So each holds no
more than it could finish in time at the pace that its debt gives it, though it may always hold its share of the buffer.
"""

from math import ceil

from stoker._core.forecast import Outlook
from stoker._core.portions import Appetite
from stoker._model import reasons as r

IN_HAND = 3  # tasks that a project may hold during its turn in any case, so that the next is there when one ends


def keep_to_pace(now: float, appetites: list[Appetite], outlook: Outlook, buffer_s: float) -> None:
    rivals = [appetite for appetite in appetites if appetite.usable_s is not None]
    buffer_s *= outlook.fraction
    if len(rivals) < 2 or all((appetite.usable_s or 0.0) >= buffer_s for appetite in rivals):
        return
    shares = sum(appetite.account.project.share for appetite in rivals)
    for appetite in rivals:
        usable_s = appetite.usable_s or 0.0
        if not (appetite.due or appetite.cramped):
            continue
        plain_s = outlook.lasting * min(usable_s, buffer_s) * appetite.account.project.share / shares
        work_s = max(plain_s, _parts(now, rivals, outlook.lasting, usable_s)[appetite])
        tasks = max(0, ceil((work_s - appetite.work_s) / appetite.task_s))
        if tasks < appetite.safe:
            appetite.safe, appetite.limit = tasks, r.DeadlinesFull()
        appetite.due = min(appetite.due, tasks)
        appetite.cramped = min(appetite.cramped, max(tasks, IN_HAND - appetite.tasks))


def _parts(now: float, rivals: list[Appetite], devices: float, seconds: float) -> dict[Appetite, float]:
    """The work that each would do in that time, if whoever is owed most always ran."""
    levels = {each: each.account.level(now)[1] for each in rivals}
    rises = {each: each.account.rise(each.weight) for each in rivals}  # with a second of work
    most = {each: seconds * max(offer.devices for offer in each.offers) for each in rivals}
    bends = [(levels[each], 1 / rises[each]) for each in rivals]
    bends += [(levels[each] + most[each] * rises[each], -1 / rises[each]) for each in rivals]
    level, slope, left_s = 0.0, 0.0, devices * seconds
    for at, change in sorted(bends):
        if slope * (at - level) > left_s:
            level += left_s / slope
            break
        level, slope, left_s = at, slope + change, left_s - slope * (at - level)
    return {each: min(most[each], max(0.0, (level - levels[each]) / rises[each])) for each in rivals}
