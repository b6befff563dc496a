"""Reads a project's app_config.xml. Blocks about the same app, or the same version, add up.

As for the stock client, a limit of 0 and an empty command line change nothing. In a <gpu> block, which is stoker's own,
a limit of 0 keeps the app off those cards.
"""

from pathlib import Path

from msgspec.structs import asdict, replace

from stoker._abi.markup import block, leaf
from stoker._settings.cc_config import card_name, exact_leaves
from stoker._settings.records import AppConfig, AppRule, CardUse, Reading, VersionRule
from stoker._settings.shapes import APP_CONFIG
from stoker._settings.sheet import Block, Sheet


def read_app_config(path: Path) -> Reading[AppConfig]:
    sheet = Sheet(path, APP_CONFIG)
    apps: dict[str, AppRule] = {}
    for given in sheet.root.each("app"):
        if sheet.complete(given, "name"):
            apps[given["name"]] = _app(sheet, given, apps.get(given["name"]))
    versions: dict[tuple[str, str], VersionRule] = {}
    for given in sheet.root.each("app_version"):
        # Without its plan class, the rule would be for another version.
        if sheet.complete(given, "app_name") and (given.sound or "plan_class" in given or _classless(given)):
            key = given["app_name"], given.get("plan_class", "")
            rule = versions.get(key) or VersionRule(app_name=key[0], line=given.line)
            versions[key] = replace(rule, **{tag: value for tag, value in given.items() if value})
    config = AppConfig(
        apps=tuple(apps.values()),
        versions=tuple(versions.values()),
        project_max_concurrent=sheet.root.get("project_max_concurrent") or None,
        report_results_immediately=sheet.root.get("report_results_immediately", False),
    )
    return Reading(config, sheet.problems)


def card_uses_markup(rule: AppRule) -> str:
    """An <app> block that holds only the rule's <gpu> blocks, which the stock tools drop."""
    uses = [
        block("gpu", exact_leaves(**asdict(use.cards), gpu_usage=use.gpu_usage, max_concurrent=use.max_concurrent))
        for use in rule.cards
    ]
    return block("app", leaf("name", rule.name), uses) if uses else ""


def _classless(given: Block) -> bool:
    return given.element.closed and given.element.find("plan_class") is None


def _app(sheet: Sheet, given: Block, earlier: AppRule | None) -> AppRule:
    rule = earlier or AppRule(name=given["name"], line=given.line)
    usage = given.part("gpu_versions")
    if not any(usage.values()):
        usage.clear()
    if usage and usage.sound and not (usage.get("gpu_usage") and usage.get("cpu_usage")):
        lacking = "gpu_usage" if "gpu_usage" not in usage else "cpu_usage"
        sheet.warn(
            usage.line,
            f"<gpu_versions> of `{rule.name[:40]}` has no <{lacking}> above 0. stoker uses the rest of it, "
            f"but the stock client ignores it all. Add one, as in <{lacking}>1</{lacking}>",
        )
    uses = [use for each in given.each("gpu") if (use := _card_use(sheet, each))]
    return replace(
        rule,
        **given.only("fraction_done_exact", "report_results_immediately"),
        **usage,
        max_concurrent=given.get("max_concurrent", rule.max_concurrent) or None,
        cards=(*rule.cards, *uses),
    )


def _card_use(sheet: Sheet, given: Block) -> CardUse | None:
    if not given.sound:
        return None
    if "gpu_usage" in given and "tasks_per_gpu" in given:
        sheet.error(given.line, "<gpu> has both <gpu_usage> and <tasks_per_gpu>, so it cannot be used. Keep one")
        return None
    if not given.only("gpu_usage", "tasks_per_gpu", "max_concurrent"):
        sheet.warn(given.line, "<gpu> sets nothing, so it has no effect. Add <tasks_per_gpu> or <max_concurrent>")
        return None
    usage = 1 / given["tasks_per_gpu"] if "tasks_per_gpu" in given else given.get("gpu_usage")
    return CardUse(cards=card_name(sheet, given), gpu_usage=usage, max_concurrent=given.get("max_concurrent"))
