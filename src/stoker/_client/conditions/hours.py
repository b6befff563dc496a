"""The hours of the day in which the user lets tasks run, or the network be used.

A span may pass midnight. Equal hours are the whole day, and 24 to 0 is none of it. A day's own span goes before the
usual one.
"""

import time

from stoker._settings.records import Prefs


def within_hours(prefs: Prefs, now: float, *, network: bool) -> bool:
    local = time.localtime(now)
    today = [day for day in prefs.days if day.day_of_week == (local.tm_wday + 1) % 7]
    hour = local.tm_hour + local.tm_min / 60 + local.tm_sec / 3600
    spans = [
        *((day.net_start_hour, day.net_end_hour) if network else (day.start_hour, day.end_hour) for day in today),
        (prefs.net_start_hour, prefs.net_end_hour) if network else (prefs.start_hour, prefs.end_hour),
    ]
    start, end = next(((start, end) for start, end in spans if start != end), (0, 24))
    return start <= hour < end if start < end else not end <= hour < start
