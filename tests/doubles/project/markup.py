"""BOINC's near-XML: read by searching for tags, and written one element a line with nothing escaped."""

import html
import re


class Markup(str):
    """A piece of a request. Tags are found at any depth, but not inside what apps wrote."""

    __slots__ = ()

    def all(self, tag):
        found = re.finditer(rf"<({tag}|stderr_out|msg_from_host)(?:\s*/>|>(.*?)</\1>)", self, re.DOTALL)
        if tag in ("stderr_out", "msg_from_host"):
            return [Markup(match[2] or "") for match in found if match[1] == tag]
        return [Markup("1" if match[2] is None else match[2]) for match in found if match[1] == tag]

    def part(self, tag):
        return next(iter(self.all(tag)), Markup())

    def text(self, tag):
        return html.unescape(self.part(tag).strip())

    def number(self, tag):
        return float(self.text(tag) or 0)


def fields(**values):
    """True is an empty element, False and None are left out, a list repeats the tag, and a dict nests."""
    return "".join(element(tag, value) for tag, value in values.items())


def element(tag, value):
    if value is None or value is False:
        return ""
    if value is True:
        return f"<{tag}/>\n"
    if isinstance(value, list):
        return "".join(element(tag, each) for each in value)
    if isinstance(value, dict):
        value = "\n" + fields(**value)
    return f"<{tag}>{value}</{tag}>\n"
