"""Batches that are served to other machines: plain functions on a Database. One that writes needs a transaction.

A batch, a job, a task or a host is named by its id. A task is one copy of a job on one host, and a row of `attempt`.
"""

from stoker._store.served.life import dismiss_account
from stoker._store.served.orders import cancel, claim_local, retry_failed, send_trickle, set_priority
from stoker._store.served.publishing import add_release, hold_files, newest_release, publish
from stoker._store.served.records import Host, Output, Receipt, Trickle
from stoker._store.served.views import accepted_outputs, hosts, task_stderr, trickles, why_host, why_job

__all__ = [
    "Host",
    "Output",
    "Receipt",
    "Trickle",
    "accepted_outputs",
    "add_release",
    "cancel",
    "claim_local",
    "dismiss_account",
    "hold_files",
    "hosts",
    "newest_release",
    "publish",
    "retry_failed",
    "send_trickle",
    "set_priority",
    "task_stderr",
    "trickles",
    "why_host",
    "why_job",
]
