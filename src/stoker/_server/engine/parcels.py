"""Describes tasks in a reply, with the app versions and the files that they need."""

import shlex

from stoker._model.projects import CPU
from stoker._model.release import Blob, Version
from stoker._release.sheets import Sheet
from stoker._server.engine.editions import Edition
from stoker._server.engine.names import file_name, output_name, task_name, upload_token
from stoker._store.served.tasks import Parcel, Terms
from stoker._wire.records import App, AppVersion, CoprocUse, File, FileRef, Result, Workunit, name_of
from stoker._wire.reply import Reply

_UNSTATED_RAM_BYTES = 64 << 20


class Parcels:
    def __init__(self, reply: Reply, public_url: str, secret: str) -> None:
        self._reply, self._url, self._secret = reply, public_url, secret
        self._described: set[object] = set()

    def add(self, edition: Edition, job: Parcel, sheet: Sheet, terms: Terms, task: int) -> Result:
        """The caller gives the result its deadline."""
        version, name = edition.release.versions[terms.version], task_name(edition.batch_name, job.id, task)
        if terms.own is None:
            self._add_version(edition, version, terms)
        self._add_workunit(edition, job, sheet, terms, name)
        result = Result(name=name, wu_name=name)
        if own := terms.own:
            result.platform, result.version_num, result.plan_class = own.platform, own.number, own.plan_class
        else:
            result.platform, result.version_num = version.platform, edition.number
            result.plan_class = version.plan_class.name
        for number, logical in enumerate(sheet.outputs):
            output = self._add_output(output_name(self._secret, name, number), edition.release.policy.output_bytes)
            result.files.append(FileRef(file_name=output, open_name=logical, copy_file=sheet.copy_outputs))
        self._reply.results.append(result)
        return result

    def _add_workunit(self, edition: Edition, job: Parcel, sheet: Sheet, terms: Terms, name: str) -> None:
        """Each task has its own, as a host that holds one from another release would keep that."""
        files = []
        for each in sheet.inputs:
            assert job.work.file and job.md5
            stored = self._add_file("in", job.work.file.name, Blob(each.sha256, job.md5, job.work.file.size))
            files.append(FileRef(file_name=stored, open_name=each.name, copy_file=each.copy))
        workunit = Workunit(
            name=name,
            app_name=edition.app,
            rsc_fpops_est=terms.fpops_est,
            rsc_fpops_bound=terms.fpops_bound,
            rsc_memory_bound=terms.usage.ram_bytes or _UNSTATED_RAM_BYTES,
            rsc_disk_bound=edition.release.policy.disk_bytes,
            command_line=sheet.command_line,
            files=files,
        )
        self._reply.workunits.append(workunit)

    def _add_version(self, edition: Edition, version: Version, terms: Terms) -> None:
        if self._is_new(edition.batch):
            self._reply.apps.append(App(name=edition.app, user_friendly_name=edition.app))
        if not self._is_new((edition.id, terms.version)):
            return
        files = []
        for file in version.files:
            runnable = file.executable or file.main
            name = self._add_file("run" if runnable else "app", file.name, file.blob, file.signature, runnable)
            files.append(FileRef(file_name=name, open_name=file.name, main_program=file.main, copy_file=file.copy))
        usage = terms.usage
        described = AppVersion(
            app_name=edition.app,
            version_num=edition.number,
            platform=version.platform,
            plan_class=version.plan_class.name,
            api_version=version.api_version or "",
            avg_ncpus=usage.cpus,
            flops=terms.flops,
            cmdline=shlex.join(usage.arguments),
            coproc=None if usage.resource == CPU else CoprocUse(type=name_of(usage.resource), count=usage.gpus),
            gpu_ram=usage.vram_bytes,
            cards=list(usage.cards),
            files=files,
        )
        self._reply.versions.append(described)

    def _add_file(self, role: str, logical: str, blob: Blob, signature: str = "", executable: bool = False) -> str:
        if self._is_new(name := file_name(role, blob.sha256, logical)):
            file = File(name=name, nbytes=blob.size, md5_cksum=blob.md5, sha256=blob.sha256, executable=executable)
            file.download_urls, file.file_signature = [f"{self._url}download/{blob.sha256}/{name}"], signature
            self._reply.files.append(file)
        return name

    def _add_output(self, name: str, max_bytes: int) -> str:
        token, url = upload_token(self._secret, name, max_bytes), f"{self._url}file_upload_handler"
        self._reply.files.append(File(name=name, max_nbytes=max_bytes, upload_urls=[url], xml_signature=token))
        return name

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._described
        self._described.add(key)
        return is_new
