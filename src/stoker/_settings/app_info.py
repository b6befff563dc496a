"""Reads a project's app_info.xml, which lists the user's own programs. A version with an error is left out whole."""

import os
from collections.abc import Collection
from pathlib import Path

from stoker._settings.records import AppInfo, Reading
from stoker._settings.shapes import APP_INFO
from stoker._settings.sheet import Block, Sheet
from stoker._wire.records import PRESENT, App, AppVersion, CoprocUse, File, FileRef, VersionKey, name_of, resource_of


def read_app_info(path: Path) -> Reading[AppInfo]:
    """An absent file lists nothing."""
    sheet = Sheet(path, APP_INFO)
    apps = {given["name"]: App(**given) for given in sheet.root.each("app") if sheet.complete(given, "name")}
    files: dict[str, File] = {}
    for given in sheet.root.each("file_info") + sheet.root.each("file"):
        if sheet.complete(given, "name"):
            name = given["name"]
            files[name] = File(**given, status=PRESENT, users_own=True)
            if not os.path.isfile(path.parent / name):
                effect = "so the tasks that need it cannot start"
                sheet.warn(
                    given.line,
                    f"`{name}` is not in {path.parent.absolute()}, {effect}. Put it there, or correct the name",
                )
    versions: dict[VersionKey, AppVersion] = {}
    for given in sheet.root.each("app_version"):
        if version := _version(sheet, given, apps, files):
            if version.key in versions:
                mend = "Remove one, or give it another <version_num> or <plan_class>"
                sheet.warn(given.line, f"this version of `{version.app_name[:40]}` replaces an earlier one. {mend}")
            versions[version.key] = version
    named = {given.get("app_name") for given in sheet.root.each("app_version")}
    for given in sheet.root.each("app"):
        if "name" in given and given["name"] not in named:
            sheet.warn(given.line, f"`{given['name'][:40]}` has no <app_version>, so its tasks cannot run. Add one")
    return Reading(
        AppInfo(apps=(*apps.values(),), files=(*files.values(),), versions=(*versions.values(),)), sheet.problems
    )


def _version(sheet: Sheet, given: Block, apps: Collection[str], files: Collection[str]) -> AppVersion | None:
    refs, coproc = given.each("file_ref"), given.get("coproc")
    checks = [
        sheet.complete(given, "app_name") and _listed(sheet, given, "app_name", apps, "app"),
        coproc is None or sheet.complete(coproc, "type"),
        *[sheet.complete(ref, "file_name") and _listed(sheet, ref, "file_name", files, "file_info") for ref in refs],
    ]
    if not (all(checks) and given.sound):
        return None
    if not any(ref.get("main_program") for ref in refs):
        mend = "Add <main_program/> to the <file_ref> of its program"
        sheet.error(given.line, f"this version of `{given['app_name'][:40]}` has no program, so it cannot run. {mend}")
        return None
    count = coproc.get("count", 1.0) if coproc else 0
    return AppVersion(
        **{tag: value for tag, value in given.items() if tag not in ("file_ref", "coproc")},
        files=[FileRef(**ref) for ref in refs],
        coproc=CoprocUse(type=name_of(resource_of(coproc["type"])), count=count) if coproc and count else None,
    )


def _listed(sheet: Sheet, given: Block, tag: str, names: Collection[str], home: str) -> bool:
    name = given[tag][:255]
    if given[tag] not in names:
        near = sheet.closest(name, names)
        mend = f"Did you mean `{near[:255]}`?" if near else f"Add the <{home}>"
        sheet.error(given.lines[tag], f"no <{home}> is named `{name}`, so this version cannot run. {mend}")
    return given[tag] in names
