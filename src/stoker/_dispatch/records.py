"""What `dispatch` is told, and what it proposes. Supply is in counts, so the backlog costs nothing."""

from msgspec import Struct

from stoker._dispatch.hooks import Hook
from stoker._dispatch.quotas import Quota
from stoker._dispatch.speeds import Speed
from stoker._model.hosts import HeldVersion
from stoker._model.plans import Usage
from stoker._model.refusals import Reason
from stoker._model.release import Policy, Version


class Offer(Struct, frozen=True, kw_only=True):
    """One of a batch's current versions, and how the calling host stands with it."""

    id: int  # the caller's own
    version: Version
    hook: Hook | None = None  # its plan class's, loaded
    speed: Speed = Speed()  # over all hosts
    host_speed: Speed = Speed()
    quota: Quota = Quota()
    held: int = 0  # tasks in progress on the host


class Supply(Struct, frozen=True, kw_only=True):
    """One batch. One with no job waiting still shows which resources the project has apps for."""

    id: int  # the caller's own
    name: str  # of its app
    number: int = 1  # of its versions, as they are served
    policy: Policy = Policy()
    offers: tuple[Offer, ...]
    waiting: int  # tasks that the host could be given
    size: Speed = Speed()  # over all versions and hosts
    input_bytes: int = 0  # of a typical job, apart from the version's files
    other_hosts: int = 0  # that have worked on it lately
    served_at: float = 0.0  # when any host last got a task of it


class Grant(Struct, frozen=True, kw_only=True):
    """Tasks of one version, and the figures to send with them."""

    supply: Supply
    offer: Offer
    count: int
    usage: Usage  # keep its `flops` with each task, for `Speed.learn`
    flops: float
    fpops_est: float
    fpops_bound: float
    own: HeldVersion | None = None  # on the anonymous platform, the host's version, which the results must name


class Refusal(Struct, frozen=True):
    batch: str
    variant: str  # empty if it holds for the whole batch
    reason: Reason


class Plan(Struct, frozen=True, kw_only=True):
    grants: tuple[Grant, ...] = ()
    refusals: tuple[Refusal, ...] = ()  # of batches that have jobs waiting, or else one NoJobs
