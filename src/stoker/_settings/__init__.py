"""Readers for the files that a volunteer writes."""

from stoker._settings.app_config import card_uses_markup, read_app_config
from stoker._settings.app_info import read_app_info
from stoker._settings.cc_config import options_markup, read_cc_config, with_own_options
from stoker._settings.prefs import prefs_markup, read_prefs
from stoker._settings.records import Reading

__all__ = [
    "Reading",
    "card_uses_markup",
    "options_markup",
    "prefs_markup",
    "read_app_config",
    "read_app_info",
    "read_cc_config",
    "read_prefs",
    "with_own_options",
]
