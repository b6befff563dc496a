"""Starts, watches and ends the processes of tasks."""

from stoker._runner.environment import task_environment
from stoker._runner.runner import Handle, Launch, Runner
from stoker._runner.slot import Slot

__all__ = ["Handle", "Launch", "Runner", "Slot", "task_environment"]
