"""A server's decisions, with no clock and no I/O: which host gets which version, and how many jobs."""

from stoker._dispatch.classes import misreading, plan_class_for
from stoker._dispatch.hooks import Hook
from stoker._dispatch.matching import match
from stoker._dispatch.quotas import Quota
from stoker._dispatch.records import Grant, Offer, Plan, Refusal, Supply
from stoker._dispatch.serving import dispatch
from stoker._dispatch.speeds import Speed

__all__ = [
    "Grant",
    "Hook",
    "Offer",
    "Plan",
    "Quota",
    "Refusal",
    "Speed",
    "Supply",
    "dispatch",
    "match",
    "misreading",
    "plan_class_for",
]
