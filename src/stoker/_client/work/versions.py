"""App versions as they are run: the user's settings are laid over the project's values, never written into them."""

import os

from msgspec.structs import replace

from stoker._client.state import Project
from stoker._settings.records import AppConfig, AppRule
from stoker._wire.records import AppVersion, CoprocUse, Result, VersionKey


def app_rule(config: AppConfig, app: str) -> AppRule:
    return next((rule for rule in reversed(config.apps) if rule.name == app), None) or AppRule(name=app)


def with_settings(version: AppVersion, config: AppConfig) -> AppVersion:
    rule = app_rule(config, version.app_name)
    cpus, gpus = (rule.cpu_usage, rule.gpu_usage) if version.coproc else (None, None)
    cmdline = version.cmdline
    for exact in config.versions:
        if (exact.app_name, exact.plan_class) == (version.app_name, version.plan_class):
            cpus, gpus, cmdline = exact.avg_ncpus or cpus, exact.ngpus or gpus, exact.cmdline or cmdline
    coproc = CoprocUse(type=version.coproc.type, count=gpus) if version.coproc and gpus else version.coproc
    return replace(version, avg_ncpus=version.avg_ncpus if cpus is None else cpus, coproc=coproc, cmdline=cmdline)


def is_users_own(project: Project, version: AppVersion) -> bool:
    return any((file := project.files.get(ref.file_name)) and file.users_own for ref in version.files)


def only_moves_files(version: AppVersion) -> bool:
    """A server puts a file on a host, or gets one from it, by a task of this app, which has no program."""
    return version.app_name == "file_xfer" and not version.files


def is_installed(project: Project, version: AppVersion) -> bool:
    """The project's files are fetched if they are missing. The user's must be there."""
    return not is_users_own(project, version) or all(
        os.access(project.folder / ref.file_name, os.X_OK if ref.main_program else os.R_OK) for ref in version.files
    )


def key_for(project: Project, result: Result) -> VersionKey | None:
    """The version that a result names, or else the newest of the user's own that has its app and plan class."""
    workunit = project.workunits.get(result.wu_name)
    if workunit is None:
        return None
    key = VersionKey(workunit.app_name, result.platform, result.version_num or workunit.version_num, result.plan_class)
    if key in project.versions:
        return key
    alike = [
        other
        for other, version in project.versions.items()
        if (other.app_name, other.plan_class) == (key.app_name, key.plan_class)
        and (is_users_own(project, version) or (not key.platform and other.version_num == key.version_num))
    ]
    return max(alike, key=lambda other: other.version_num, default=None)
