"""Readers for the files that a volunteer writes."""

from pathlib import Path

from stoker._settings.records import AppConfig, AppInfo, Options, Prefs, Reading
from stoker._wire import codec

__all__ = [
    "Reading",
    "options_markup",
    "prefs_markup",
    "read_app_config",
    "read_app_info",
    "read_cc_config",
    "read_prefs",
]


def read_cc_config(path: Path) -> Reading[Options]:
    raise NotImplementedError


def read_app_config(path: Path) -> Reading[AppConfig]:
    raise NotImplementedError


def read_app_info(path: Path) -> Reading[AppInfo]:
    raise NotImplementedError


def read_prefs(root: Path, venue: str) -> Reading[Prefs]:
    raise NotImplementedError


def prefs_markup(prefs: Prefs) -> str:
    return codec.write("global_preferences", prefs)


def options_markup(options: Options) -> str:
    raise NotImplementedError
