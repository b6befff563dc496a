"""Applies the apps, files and jobs of a reply that has been vetted."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from stoker._abi.markup import escape
from stoker._client.context import Context
from stoker._client.log import Priority
from stoker._client.state import Project
from stoker._client.talk.asking import version_key
from stoker._client.talk.vetting import differs, is_taken
from stoker._client.work.versions import is_users_own
from stoker._wire.records import ABSENT, App, AppVersion, File, FileRef, Result, ResultState, Status, VersionKey
from stoker._wire.reply import Reply
from stoker._wire.signatures import verify


class Delivery:
    def __init__(
        self, context: Context, project: Project, platforms: Sequence[str], offered: Mapping[VersionKey, AppVersion]
    ) -> None:
        self.arrived: list[Result] = []
        self.changed: list[Result] = []
        self._context = context
        self._project = project
        self._platforms = platforms
        self._offered = offered
        self._flaws: dict[str | VersionKey, str] = {}  # why a workunit or a version was left out
        self._clashes: set[str] = set()  # names that were sent for other bytes than those held
        self._users_own = {key for key, version in project.versions.items() if is_users_own(project, version)}

    def take(self, reply: Reply, now: float, clock_lead_s: float) -> None:
        """`clock_lead_s` is how far our clock is ahead of the server's."""
        project = self._project
        for file in reply.files:
            self._take_file(file)
        for file in filter(None, map(project.files.get, reply.deleted_files)):
            file.sticky, file.sticky_expire_time = False, None
            project.save(file)
        if not project.facts.anonymous_platform:
            project.save(*reply.apps)
            for version in reply.versions:
                self._take_version(version)
        for workunit in reply.workunits:
            if missing := self._missing(workunit.files):
                self._flaws[workunit.name] = f"its input {missing} was not described"
            elif clash := next((ref.file_name for ref in workunit.files if ref.file_name in self._clashes), None):
                self._flaws[workunit.name] = f"its input {clash} is known already, with other contents"
            elif workunit.name not in project.workunits:
                project.save(workunit)
        for result in reply.results:
            result.report_deadline += clock_lead_s if result.report_deadline else 0.0
            self._take_result(result, now)

    def _take_file(self, sent: File) -> None:
        known = self._project.files.get(sent.name)
        if known is None:
            self._project.save(sent)
            return
        if known.users_own:
            if not self._project.facts.anonymous_platform:
                self._supplant(sent)
            return
        if is_taken(self._project, known, sent):
            self._clashes.add(sent.name)
            return
        if differs(known, sent):
            known.nbytes, known.md5_cksum, known.status = sent.nbytes, sent.md5_cksum, ABSENT
            known.sha256 = sent.sha256
        if sent.download_urls:
            known.download_urls, known.download_gzipped = sent.download_urls, sent.download_gzipped
            known.gzipped_nbytes = sent.gzipped_nbytes
        if sent.file_signature and sent.file_signature.split() != known.file_signature.split():
            known.file_signature, known.signing_key = sent.file_signature, ""
            self._check_again(known)
        if sent.executable and not known.executable:
            known.executable = True
            self._check_again(known)
        known.upload_urls = sent.upload_urls or known.upload_urls
        known.xml_signature = sent.xml_signature or known.xml_signature
        known.max_nbytes = sent.max_nbytes or known.max_nbytes
        known.sticky, known.sticky_expire_time = sent.sticky, sent.sticky_expire_time
        self._project.save(known)

    def _supplant(self, sent: File) -> None:
        """The user has removed app_info.xml, which listed a file of this name."""
        path = self._project.folder / sent.name
        names = (sent.name + ".own" * times for times in itertools.count(1))
        kept = next(name for name in names if not os.path.lexists(path.with_name(name)))
        with contextlib.suppress(OSError):
            path.rename(path.with_name(kept))
            self._context.log.say(f"The project's {sent.name} is used again. Yours is kept as {kept}", self._project)
        self._project.save(sent)

    def _check_again(self, file: File) -> None:
        """A file that is here was accepted on other terms. Unless it meets the new ones, it counts as not here."""
        key = file.signing_key or self._project.facts.code_sign_key
        if not (file.signature_required and verify(key, file.md5_cksum, file.file_signature)):
            file.status = ABSENT

    def _take_version(self, sent: AppVersion) -> None:
        project = self._project
        sent.platform = sent.platform or self._platforms[0]
        if sent.key not in self._users_own and (known := project.versions.get(sent.key)):
            use = {name: getattr(sent, name) for name in ("avg_ncpus", "flops", "coproc", "gpu_ram", "cmdline")}
            project.save(replace(known, **use, cards=sent.cards))
        elif missing := self._missing(sent.files):
            self._flaws[sent.key] = f"its program file {missing} was not described"
        elif sent.platform not in self._platforms:
            self._flaws[sent.key] = f"its program is for {sent.platform}"
        else:
            project.save(project.apps.get(sent.app_name) or App(name=sent.app_name), sent)
            for file in (project.files[ref.file_name] for ref in sent.files):
                if not file.signature_required and (file.file_signature or not self._context.options.unsigned_apps_ok):
                    file.signature_required = True
                    self._check_again(file)
                    project.save(file)

    def _take_result(self, sent: Result, now: float) -> None:
        project = self._project
        if known := project.results.get(sent.name):
            if sent.report_deadline and abs(sent.report_deadline - known.report_deadline) >= 1:
                known.report_deadline = sent.report_deadline
                project.save(known)
                self.changed.append(known)
            return
        sent.received_time = now
        if not sent.platform:
            self._choose_version(sent)
        if flaw := self._flaw(sent):
            self._context.log.say(f"Task {sent.name} cannot be run: {flaw}", project, Priority.ERROR)
            sent.files = [ref for ref in sent.files if ref.file_name in project.files]
            give_up(sent, ResultState.FAILED, Status.COULD_NOT_START, flaw, now)
        elif (workunit := project.workunits[sent.wu_name]).version_num != sent.version_num:
            workunit.version_num = sent.version_num
            project.save(workunit)
        project.save(sent)
        self.arrived.append(sent)

    def _choose_version(self, result: Result) -> None:
        """A result that names no platform gets the latest version of its app."""
        wanted = version_key(self._project, result)
        keys = (*self._offered, *self._project.versions)
        fitting = [key for key in keys if (key.app_name, key.plan_class) == (wanted.app_name, wanted.plan_class)]
        best = max(fitting, key=lambda key: (key.version_num == wanted.version_num, key.version_num), default=wanted)
        result.platform, result.version_num = best.platform, best.version_num

    def _flaw(self, result: Result) -> str | None:
        project, key = self._project, version_key(self._project, result)
        if result.wu_name not in project.workunits:
            return self._flaws.get(result.wu_name, f"its workunit {result.wu_name} was not sent")
        if key not in self._offered and key not in project.versions:
            return self._flaws.get(key, f"version {key.version_num} of {key.app_name} was not sent")
        if missing := self._missing(result.files):
            return f"its output {missing} was not described"
        return None if result.report_deadline else "it has no deadline"

    def _missing(self, references: Iterable[FileRef]) -> str | None:
        return next((ref.file_name for ref in references if ref.file_name not in self._project.files), None)


def give_up(result: Result, state: ResultState, status: Status, why: str, now: float) -> None:
    """Makes a result that has not run here ready to be reported as an error."""
    result.state, result.exit_status = state, status
    result.ready_to_report, result.completed_time = True, now
    result.stderr_out = f"<![CDATA[\n<message>\n{escape(why)}</message>\n]]>"
