"""`stoker doctor`"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stoker._cli.common import dir_option, json_option, say, say_json
from stoker._cli.examples import Command
from stoker._wording import text

if TYPE_CHECKING:
    from stoker._doctor.findings import Finding


@click.command(cls=Command, epilog="stoker doctor\nstoker doctor --dir /var/lib/boinc --bundle report.json")
@dir_option
@click.option(
    "--bundle",
    "path",
    metavar="FILE",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Also write a file for a bug report, with secrets removed. `stoker simulate FILE` replays it.",
)
@json_option
def doctor(folder: Path, path: Path | None, as_json: bool) -> None:
    """Check the drivers, permissions, configuration and each card, and say how to mend what is wrong.

    It changes nothing, is safe beside a running stoker, and contacts only a project's own database and bucket. It exits
    with 1 if a check failed; warnings alone exit 0.
    """
    from stoker._doctor import bundle, examination, packing

    with contextlib.ExitStack() as closing:
        found = examination.examine(folder, closing)
        packed = packing.pack(found) if path else None
    if not as_json:
        _say_findings(found.findings)
    written = None
    if path and packed:
        bundle.write(packed, path)
        held, left_out = packing.contents(packed)
        written = {"file": str(path), "holds": held, "leaves_out": left_out}
        if not as_json:
            say("\n".join([f"\nWrote {text.one_line(str(path))}. It holds", *(f"- {each}" for each in held)]))
            say("\n".join(["It leaves out", *(f"- {each}" for each in left_out), "Read it before you send it."]))
    if as_json:
        say_json({"ok": found.passed, "findings": found.findings, "bundle": written})
    sys.exit(0 if found.passed else 1)


def _say_findings(findings: Sequence[Finding]) -> None:
    width = max(len(finding.check) for finding in findings)
    for finding in findings:
        status = finding.status.upper() if finding.status == "failed" else finding.status
        say(f"{status:<7}  {finding.check:<{width}}  {text.one_line(finding.text)}")
        if finding.mend:
            say(f"{'':<{width + 9}}  {text.one_line(finding.mend)}")
    failures, warnings = (sum(finding.status == kind for finding in findings) for kind in ("failed", "warning"))
    say(
        f"\n{text.count(failures, 'check') if failures else 'No check'} failed, with {text.count(warnings, 'warning')}."
    )
