"""The `project` block of client_state.xml, which holds a project's facts and its standing."""

from msgspec import field
from msgspec.structs import replace

from stoker._abi.markup import Element, leaf
from stoker._client.state import Project
from stoker._model.projects import Backoff, Errand, Standing
from stoker._wire import codec
from stoker._wire.records import Record, name_of, resource_of

_FLOPS_PER_CREDIT = 1e9 / 200  # a gigaflop earns 200 credits a day
_REASONS = {Errand.USER: 1, Errand.REPORT: 2, Errand.WORK: 3, Errand.TRICKLE: 4, Errand.ATTACH: 6, Errand.PROJECT: 7}
_ERRANDS = {number: errand for errand, number in _REASONS.items()}


class _PerResource(Record, kw_only=True):
    name: str
    value: float = 0.0


class _StockStanding(Record, kw_only=True):
    nrpc_failures: int = 0
    master_fetch_failures: int = 0
    min_rpc_time: float = 0.0
    next_rpc_time: float = 0.0
    rec: float = 0.0
    rec_time: float = 0.0
    duration_correction_factor: float = 1.0
    sched_rpc_pending: int = 0
    trickle_up_pending: bool = False
    times: list[_PerResource] = field(default_factory=list, name="rsc_backoff_time")
    intervals: list[_PerResource] = field(default_factory=list, name="rsc_backoff_interval")


def project_markup(project: Project, standing: Standing) -> str:
    """The elements that the file and the GUI RPC share: all but the signing key, scheduler URLs and project files."""
    facts = replace(project.facts, code_sign_key="", scheduler_urls=[], project_files=None)
    backoffs = standing.backoffs
    stock = _StockStanding(
        nrpc_failures=standing.failures,
        min_rpc_time=standing.not_before,
        next_rpc_time=standing.call_at or 0.0,
        rec=standing.usage / _FLOPS_PER_CREDIT,
        rec_time=standing.usage_at,
        sched_rpc_pending=_REASONS[standing.errand] if standing.errand else 0,
        times=[_PerResource(name=name_of(kind), value=backoff.until) for kind, backoff in backoffs.items()],
        intervals=[_PerResource(name=name_of(kind), value=backoff.interval_s) for kind, backoff in backoffs.items()],
    )
    return codec.contents(facts) + codec.contents(stock) + leaf("dont_use_dcf", True)


def read_standing(element: Element) -> Standing:
    stock = codec.read(element, _StockStanding)
    intervals = {each.name: each.value for each in stock.intervals}
    errand = _ERRANDS.get(stock.sched_rpc_pending, Errand.USER) if stock.sched_rpc_pending else None
    return Standing(
        usage=max(stock.rec, 0.0) * _FLOPS_PER_CREDIT,
        usage_at=stock.rec_time,
        failures=max(stock.nrpc_failures, 0),
        not_before=stock.min_rpc_time,
        call_at=stock.next_rpc_time or None,
        errand=errand or (Errand.TRICKLE if stock.trickle_up_pending else None),
        backoffs={
            resource_of(each.name): Backoff(each.value, intervals.get(each.name, 0.0))
            for each in stock.times
            if each.value or intervals.get(each.name)
        },
    )
