"""Whether a host would get each version of a release, were it idle and that the only one. `dispatch` itself decides."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from stoker._dispatch.records import Offer, Supply
from stoker._dispatch.serving import MOST_PER_REPLY, dispatch
from stoker._model.hosts import Want, WorkRequest
from stoker._model.plans import Usage
from stoker._model.projects import CPU
from stoker._model.refusals import Reason
from stoker._model.release import Policy


class Answer(Struct, frozen=True):
    variant: str
    plan_class: str
    platform: str
    usage: Usage | None
    reasons: tuple[Reason, ...]  # beside a usage, why some of the host's cards would not do


def try_versions(batch: str, policy: Policy, offers: Sequence[Offer], request: WorkRequest) -> Iterator[Answer]:
    """A variant that has a version for one of the host's platforms is not tried on the others."""
    host = replace(request.host, gpus=tuple(replace(gpu, short=True) for gpu in request.host.gpus))
    wants = dict.fromkeys([CPU, *(gpu.kind for gpu in host.gpus)], Want(seconds=1, instances=1))
    request = replace(request, host=host, wants=wants)
    groups: dict[object, list[Offer]] = {}
    served = {offer.version.variant for offer in offers if offer.version.platform in host.platforms}
    for offer in offers:
        if host.anonymous:
            groups.setdefault(None, []).append(offer)
        elif offer.version.platform in host.platforms:
            groups[offer.id] = [offer]
        elif offer.version.variant not in served:
            groups.setdefault(offer.version.variant, []).append(offer)
    for group in groups.values():
        supply = Supply(id=0, name=batch, policy=policy, offers=tuple(group), waiting=MOST_PER_REPLY)
        plan = dispatch(0.0, request, [supply])
        reasons, version = tuple(refusal.reason for refusal in plan.refusals), group[0].version
        for grant in plan.grants:
            own = grant.own
            names = (
                ("", own.plan_class, "anonymous")
                if own
                else (version.variant, version.plan_class.name, version.platform)
            )
            yield Answer(*names, grant.usage, reasons)
        if not plan.grants:
            named = (version.plan_class.name, version.platform) if version.platform in host.platforms else ("", "")
            yield Answer("" if host.anonymous else version.variant, *named, None, reasons)
