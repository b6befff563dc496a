"""The files that a volunteer writes."""

from collections.abc import Callable, Iterable
from pathlib import Path

from stoker._check.kinds import Kind
from stoker._input.hints import did_you_mean
from stoker._input.problems import Problem, Problems
from stoker._settings import read_app_config, read_app_info, read_cc_config
from stoker._settings.prefs import problems_in_prefs
from stoker._settings.shapes import OVERRIDE, PREFS


def _app_config(path: Path) -> Iterable[Problem]:
    """Its names can be checked only against an app_info.xml, since a project may send a new app at any time."""
    reading = read_app_config(path)
    yield from reading.problems
    info = read_app_info(path.with_name("app_info.xml")).best
    apps, config = [app.name for app in info.apps], reading.best
    named = [(rule.name, rule.line) for rule in config.apps] + [(rule.app_name, rule.line) for rule in config.versions]
    for name, line in named:
        if apps and name not in apps:
            words = f"app_info.xml has no app `{name[:60]}`, so this block has no effect; {did_you_mean(name, apps)}"
            yield Problem(path, line, words)
    for rule in config.versions:
        classes = [version.plan_class for version in info.versions if version.app_name == rule.app_name]
        if classes and rule.plan_class not in classes:
            mend = did_you_mean(rule.plan_class, classes) if all(classes) else "leave <plan_class> out"
            words = f"no version of `{rule.app_name[:60]}` in app_info.xml has this plan class"
            yield Problem(path, rule.line, f"{words}, so this block has no effect; {mend}")


CHECKS: dict[Kind, Callable[[Path, Problems], None]] = {
    Kind.CC_CONFIG: lambda path, found: found.extend(read_cc_config(path).problems),
    Kind.APP_CONFIG: lambda path, found: found.extend(_app_config(path)),
    Kind.APP_INFO: lambda path, found: found.extend(read_app_info(path).problems),
    Kind.GLOBAL_PREFS: lambda path, found: found.extend(problems_in_prefs(path, PREFS)),
    Kind.GLOBAL_PREFS_OVERRIDE: lambda path, found: found.extend(problems_in_prefs(path, OVERRIDE)),
}
