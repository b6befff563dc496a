"""Gathers a scheduler request, and thins one that holds more reports than a call can take.

A stock client reports all of its finished tasks at once, each with up to 63 KiB of what it printed. If that were
refused for its size, the client would send it again for ever. So the later reports are taken out, and their tasks are
listed as still held. They are not acknowledged, and so they come again with the next call.
"""

import re

_MOST_DEFERRED = 20_000
_START = re.compile(rb"<result>\s*+<name>([^<]{1,255})</name>")
_OTHERS = b"<other_results>"


class Backlog:
    def __init__(self, most_bytes: int, most_tags: int) -> None:
        """Reports keep up to a quarter of each."""
        self._most_bytes, self._most_tags = most_bytes, most_tags
        self._body = bytearray()
        self._held = bytearray()  # the tasks whose reports were taken out
        self._room = _MOST_DEFERRED

    def __len__(self) -> int:
        return len(self._body) + len(self._held)

    def add(self, data: bytes) -> bool:
        """False once it is too large, and thinning does not help."""
        self._body += data
        if len(self._body) <= self._most_bytes:
            return True
        body = self._thinned()
        if helped := len(body) <= self._most_bytes // 2:  # or it would be gone through again for each few bytes
            self._body = body
        return helped

    def whole(self) -> bytes:
        body = self._body
        if len(body) > self._most_bytes or not (self._held or self._is_crowded()):
            return bytes(body)
        body = self._thinned()
        before, mark, after = body.rpartition(_OTHERS)
        return b"".join([before, mark, self._held, after]) if mark else bytes(body)

    def _is_crowded(self) -> bool:
        return len(self._body) > self._most_tags and self._body.count(b"<") > self._most_tags

    def _thinned(self) -> bytearray:
        body, kept = self._body, bytearray()
        position = tags = 0
        for _ in range(self._room):
            if not (start := _START.search(body, position)):
                break
            printed = body.find(b"</stderr_out>", start.end())  # what it printed may hold any other tag
            if printed < 0 or (end := body.find(b"</result>", printed)) < 0:
                break
            end += len(b"</result>")
            if len(kept) < self._most_bytes // 4 and tags < self._most_tags // 4:
                tags += body.count(b"<", position, end)
                kept += body[position:end]
            else:
                kept += body[position : start.start()]
                self._held += b"<other_result><name>%s</name></other_result>\n" % start[1]
                self._room -= 1
            position = end
        return kept + body[position:]
