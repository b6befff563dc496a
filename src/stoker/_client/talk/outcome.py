"""What a call to a scheduler came to, and what is left for the caller to do."""

from msgspec import Struct

from stoker._wire.records import Result


class Outcome(Struct, kw_only=True):
    problem: str | None = None  # the call failed or its reply was refused, so only the delay counts
    answered: bool = True  # by a scheduler, if only with a refusal
    acknowledged: list[Result] = []
    arrived: list[Result] = []  # one that cannot be run has failed already, and is ready to report
    changed: list[Result] = []  # their deadlines
    aborts: list[Result] = []
    aborts_if_not_started: list[Result] = []
    trickles: list[tuple[Result, str]] = []
    prefs_changed: bool = False  # the global ones, the project's, or the venue
    delay_s: float = 0.0
    call_back_s: float | None = None
    clock_lead_s: float = 0.0  # how far our clock is ahead of the project's
    too_recent: bool = False
    said: str = ""  # its messages to the user, for `stoker why`
