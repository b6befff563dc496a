"""Plan classes: which hosts get an app version, and what it uses there. They are stored with a release."""

from msgspec import Struct


class PlanClass(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str = ""  # empty for a plain version that uses one core
