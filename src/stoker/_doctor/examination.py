"""Runs every check on this machine and one state directory. It writes nothing there, and takes no lock."""

import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from stoker._devices._probe.sysfs import ROOT_VARIABLE
from stoker._doctor import cards, drivers, moments, permissions, stores
from stoker._doctor.findings import Finding, Verdict, failed, ok
from stoker._emulator import live
from stoker._model.devices import Inventory
from stoker._model.errors import InputError, StateError
from stoker._station.moment import Moment
from stoker._station.orders import read_orders
from stoker._station.requests import AskMoment, ask
from stoker._store import Layout, Project, Site
from stoker._system import machine

_TROUBLE = (InputError, StateError, OSError, msgspec.DecodeError)


@dataclass(slots=True)
class Examination:
    layout: Layout
    findings: list[Finding] = field(default_factory=list)
    inventory: Inventory = field(default_factory=lambda: Inventory(()))
    running: bool = False  # a `stoker run` or `stoker client`, whose moment this is
    moment: Moment | None = None
    client: live.Directory | None = None
    project: Project | None = None

    @property
    def passed(self) -> bool:
        return all(finding.status is not Verdict.FAILED for finding in self.findings)


def examine(folder: Path, closing: contextlib.ExitStack) -> Examination:
    """Its project stays open until `closing` ends."""
    layout, root = Layout(folder), Path(os.environ.get(ROOT_VARIABLE) or "/")
    found = Examination(layout)
    is_client = os.access(folder, os.X_OK) and live.is_live(folder)
    state = [*_check_state(found, is_client, closing), *stores.check_orders(layout), *_ask(found)]
    declared = found.client.context.options.accelerators if found.client else {}
    in_use = found.moment is not None and bool(found.moment.snapshot.cards)
    probed = cards.probe(declared, check=not in_use)
    found.inventory = probed.inventory
    here = found.moment if found.moment and in_use else _at_rest(found, probed)
    found.moment = found.moment or here
    found.findings = [
        *drivers.check_drivers(root, os.environ, probed.inventory),
        *drivers.check_masks(os.environ, probed.inventory),
        *permissions.check_nodes(root, layout.root, probed.inventory),
        *cards.check_cards(here, None if in_use else probed.checkups),
        *permissions.check_folder(layout.root, is_client),
        permissions.check_shared_memory(Path("/dev/shm")),
        permissions.check_open_files(machine.cores()),
        *state,
    ]
    return found


def _check_state(found: Examination, is_client: bool, closing: contextlib.ExitStack) -> list[Finding]:
    layout = found.layout
    if not (is_client or layout.has_project()):
        return []
    findings = list(stores.check_client(layout) if is_client else stores.check_project(layout))
    if any(each.check == "store" and each.status is not Verdict.OK for each in findings):
        return findings
    try:
        if not is_client:
            db = closing.enter_context(Site.open(layout).database())
            if stores.is_current(db):
                (project := Project(layout, db)).batches()  # raises if one cannot be read
                found.project = project
        elif any(layout.root.glob("client_state*.xml")) or layout.client_database.exists():
            found.client = live.open_directory(layout.root)
    except _TROUBLE as error:
        findings.append(failed("store", str(error).removesuffix("."), "Mend that, or restore it from a backup."))
    return findings


def _ask(found: Examination) -> list[Finding]:
    try:
        found.moment = ask(found.layout, AskMoment(), Moment)
    except _TROUBLE as error:
        mend = "Run this as the user that it runs as. If it is stuck, or of an older version, restart it."
        return [failed("stoker", str(error), mend)]
    found.running = found.moment is not None
    return [ok("stoker", "it is running here, and answers")] if found.running else []


def _at_rest(found: Examination, probed: cards.Probed) -> Moment:
    orders = {}
    with contextlib.suppress(*_TROUBLE):  # a finding says so
        orders = read_orders(found.layout)
    if found.client:
        return moments.of_client(found.client.context, probed, orders)
    project = found.project
    for_volunteers = project and project.published() and not found.layout.guests.exists()
    return moments.of_batch(None if for_volunteers else project, probed, orders)
