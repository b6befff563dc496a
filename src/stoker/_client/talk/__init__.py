"""Talks to projects: their schedulers, accounts and feeds."""

from stoker._client.talk.account_file import project_preferences, read_account, write_account
from stoker._client.talk.feeds import Feeds
from stoker._client.talk.outcome import Outcome
from stoker._client.talk.scheduler import Scheduler

__all__ = ["Feeds", "Outcome", "Scheduler", "project_preferences", "read_account", "write_account"]
