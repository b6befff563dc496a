"""A project's credit on each of the last days, in the file where the stock client keeps it."""

from msgspec import field

from stoker._abi.markup import MarkupError, parse
from stoker._client.datadir import DataDir
from stoker._client.state import Project
from stoker._model.units import DAY_S
from stoker._system.files import write_whole
from stoker._wire import codec
from stoker._wire.records import Record

_KEPT_S = 30 * DAY_S


class _Day(Record, kw_only=True):
    day: float = 0.0
    user_total_credit: float = 0.0
    user_expavg_credit: float = 0.0
    host_total_credit: float = 0.0
    host_expavg_credit: float = 0.0


class _Statistics(Record, kw_only=True):
    master_url: str = ""
    days: list[_Day] = field(default_factory=list, name="daily_statistics")


def markup(folder: DataDir, project: Project) -> str:
    return _markup(project, _days(folder, project))


def note_credit(folder: DataDir, project: Project, now: float) -> None:
    facts = project.facts
    today = _Day(
        day=now - now % DAY_S,
        user_total_credit=facts.user_total_credit,
        user_expavg_credit=facts.user_expavg_credit,
        host_total_credit=facts.host_total_credit,
        host_expavg_credit=facts.host_expavg_credit,
    )
    days = _days(folder, project)
    if today not in days:
        earlier = [day for day in days if today.day - _KEPT_S <= day.day < today.day]
        text = _markup(project, [*earlier, today])
        write_whole(folder.about(project.url, "statistics"), text.encode(), durable=False)


def _markup(project: Project, days: list[_Day]) -> str:
    return codec.write("project_statistics", _Statistics(master_url=project.url, days=days))


def _days(folder: DataDir, project: Project) -> list[_Day]:
    try:
        element = parse(folder.about(project.url, "statistics").read_bytes()).root("project_statistics")
        return codec.read(element, _Statistics).days
    except (OSError, MarkupError):
        return []
