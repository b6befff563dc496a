"""What a batch file says for a project alone. A run reads it too, so that mistakes show early, and then ignores it.

A batch is served either as native apps or through the launcher, since the outputs of its copies must compare. So if
some variants are native, those are served, and the others are for a run.
"""

import enum
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from stoker._batch import plan_classes
from stoker._batch.files import Files
from stoker._batch.native import read_native
from stoker._batch.plan import Extras
from stoker._batch.policy import Functions, read_policy, warn_of_idle_keys
from stoker._batch.toml import Table
from stoker._batch.variants import Command
from stoker._wording.text import listing

_MISSED_IN_A_RUN = ("quorum", "check", "on_accept", *plan_classes.VARIANT_KEYS)


class Purpose(enum.Enum):
    RUN = enum.auto()
    SERVE = enum.auto()
    CHECK = enum.auto()  # for either


class Serving:
    def __init__(
        self, top: Table, commands: Mapping[Table, Command], base: Path, own: Collection[Path], purpose: Purpose
    ) -> None:
        self._top, self._purpose, self._served = top, purpose, purpose is not Purpose.RUN
        self.functions = Functions(base, self._served)
        self.policy = read_policy(top, self.functions)
        warned = len(top.problems.warnings)
        warn_of_idle_keys(top, self.policy)
        imported = plan_classes.imported_plan_classes(top)
        self.extras = {
            variant: Extras(
                f"{variant.path}:{variant.line_of('command')}: ",
                plan_classes.read_plan_class(variant, imported, self.functions.find),
                read_native(variant, command, Files(base, own), must_exist=purpose is not Purpose.CHECK),
                variant.line_of("plan") if "plan" in variant.values else variant.line,
            )
            for variant, command in commands.items()
        }
        if not self._served:
            del top.problems.warnings[warned:]

    @property
    def native_files(self) -> list[Path]:
        return [path for extras in self.extras.values() if extras.native for path in extras.native.files.values()]

    @property
    def on_gpus(self) -> list[Table]:
        classes = {variant: extras.plan_class for variant, extras in self.extras.items() if self._served}
        return [variant for variant, plan in classes.items() if plan and (plan.gpu_type or plan.api == "cuda")]

    def variants(self, files: Files) -> list[Table]:
        """Those that will be used. Adds warnings about the others, and about `files`, which go with every job."""
        native = [variant for variant, extras in self.extras.items() if extras.native]
        plain = [variant for variant in self.extras if variant not in native]
        if self._served:
            self._check_sent(files)
            if self._purpose is Purpose.CHECK:
                return list(self.extras)
            for variant in plain if native else ():
                variant.warn("command", "it is for `stoker run` only: a batch with native apps serves no other")
            return native or plain
        why = "a native BOINC app needs a BOINC client"
        if native and not plain:
            native[0].error("platform", f"{why}. Use `stoker submit`, or add a variant without a platform")
        for variant in native[:1]:
            variant.warn("platform", f"{why}, so `stoker run` skips each variant with a platform")
        if missed := [
            f"`{key}`" for key in _MISSED_IN_A_RUN if any(key in each.values for each in (self._top, *plain))
        ]:
            self._top.problems.warn(self._top.path, 0, f"only a project acts on {listing(missed, 5)}; a run does not")
        return plain

    def _check_sent(self, files: Files) -> None:
        code = set(map(os.path.realpath, self.functions.sources.values()))
        for name, path in files.sources.items():
            if code and os.path.realpath(path) in code:
                words = (
                    f"`{name}` goes to every host, so volunteers can read the functions that the server runs from it"
                )
                self._top.warn("files", f"{words}. Leave it out")
        for variant, extras in self.extras.items():
            for name, path in extras.native.files.items() if extras.native else ():
                with variant.blaming("files"):
                    files.check_beside({name: path})
