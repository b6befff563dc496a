"""Every kind of reason and refusal has advice, or is known to need none; and the advice names things that exist."""

import itertools
import re
import subprocess
import typing
from enum import Enum
from pathlib import Path

import click
import pytest

import stoker
from stoker._cli.root import root
from stoker._model import reasons as r
from stoker._model import refusals
from stoker._model.events import Cause, Pause
from stoker._model.plans import PlanClass
from stoker._model.projects import Bar
from stoker._model.refusals import Fact
from stoker._wording import chain, serving
from stoker._wording.advice import Reader, advise
from stoker._wording.reasons import explain
from stoker._wording.refusals import explain_for
from tests.support.boinc import require
from tests.units.test_wording import sample

SOURCE = Path(stoker.__file__).parent
NUMBERS = {"a": 3}
NOTHING_TO_DO = {
    *(r.BeingChecked, r.InUse, r.HeldFor, r.SoonerOnGpu, r.Placed, r.Restored, r.ShuttingDown, r.Unverified),
    *(r.Withdrawn, r.AskedToWait, r.SavedElsewhere, r.ForDeadline, r.ForShare, r.ForGpuTasks, r.Calling, r.Asking),
    *(r.DeadlinesFull, r.Untested, r.TooManyTasks),
}


def variations(reason):
    """With each value of its flags and enumerations."""
    hints = typing.get_type_hints(type(reason))
    choices = [
        [Pause(cause) for cause in Cause if cause is not Cause.BENCHMARK]
        if hint is Pause
        else [False, True]
        if hint is bool
        else list(hint)
        if isinstance(hint, type) and issubclass(hint, Enum)
        else [getattr(reason, name)]
        for name, hint in hints.items()
    ]
    return [type(reason)(*values) for values in itertools.product(*choices)]


REASONS = [each for kind in r.Reason.__subclasses__() for each in variations(sample(kind))]
REASONS += [r.NoDevice(1, {}), r.Capped(1, None), r.NeedsVram(9, 1, 1)]
TOO_LITTLE = (Fact.CORES, Fact.GPUS, Fact.GPU_FLOPS, Fact.RAM, Fact.DISK, Fact.VRAM)
PATTERNS = (Fact.OS, Fact.CPU_VENDOR, Fact.CPU_MODEL, Fact.GPU_MODEL)
LACKED = (
    *(Fact.BITS_64, Fact.DOUBLE_PRECISION, Fact.NO_OPENCL, Fact.CPU_OPENCL),
    *(Fact.VM_ACCELERATION, Fact.DOCKER, Fact.WSL, Fact.VIRTUALBOX),
)
VERSIONS = (
    *(Fact.CLIENT, Fact.OS, Fact.ANDROID, Fact.LIBC, Fact.CAPABILITY, Fact.DRIVER),
    *(Fact.CUDA, Fact.OPENCL, Fact.OPENCL_DRIVER, Fact.METAL, Fact.VIRTUALBOX),
)
REFUSALS = [
    *(refusals.TooLittle(fact, 4 << 30, have) for fact in TOO_LITTLE for have in (2, None)),
    *(refusals.NoMatch(fact, "a", "b") for fact in PATTERNS),
    *(refusals.Lacks(fact) for fact in LACKED),
    *(refusals.WrongNumber(fact, least, (9,), (1,)) for fact in VERSIONS for least in ((), (8, 0))),
    refusals.WrongPlatform(("windows_x86_64",), ("arm",)),
    refusals.BadVirtualBox((7,)),
    refusals.GpuTooFast(1e12, 2e12),
    refusals.LacksFeatures(("avx2",), ""),
    refusals.LacksApi("cuda", ()),
    refusals.NoGpu(("nvidia",), ()),
    refusals.OnCard("RTX", refusals.TooLittle(Fact.VRAM, 9 << 30, 8 << 30)),
    refusals.NotListed("app", ()),
    refusals.HookFailed("hook", "error"),
    refusals.NoJobs(),
    refusals.NotAsked("nvidia"),
    refusals.NotAsked("nvidia", "RTX"),
    refusals.TooLate(9, 1),
    refusals.OverQuota(4, 4, 0, 60),
    refusals.SizeUnknown(1),
]
PASSING_REFUSALS = [refusals.OverQuota(4, 0, 4, 60), refusals.HoldsTheMost(9), refusals.HasItsShare(1, 1)]


def owners_advice(refusal):
    return serving.advise_host([explain_for("sweep", "gpu", refusal)])


def advice_for(reader):
    return " ".join(advise(reason, reader, NUMBERS, "a") for reason in REASONS)


def test_every_kind_of_reason_has_words_and_advice_unless_it_passes_by_itself():
    for reason in REASONS:
        assert explain(reason, NUMBERS)
        advised = "".join(advise(reason, reader, NUMBERS, "a") for reader in Reader)
        assert bool(advised) == (type(reason) not in NOTHING_TO_DO), reason


def test_every_kind_of_refusal_and_every_fact_has_advice_of_its_own():
    hooks = owners_advice(refusals.HookRefused("not today"))
    assert "hook" in hooks
    assert {type(each) for each in REFUSALS + PASSING_REFUSALS} | {refusals.HookRefused} == set(
        refusals.Reason.__subclasses__()
    )
    assert {*TOO_LITTLE, *PATTERNS, *LACKED, *VERSIONS} == set(Fact)
    for refusal in REFUSALS:
        assert owners_advice(refusal) not in ("", hooks), refusal
    assert not any(map(owners_advice, PASSING_REFUSALS))
    assert "--vram" in owners_advice(refusals.TooLittle(Fact.VRAM, 9 << 30, 1))
    assert "--mem" in owners_advice(refusals.TooLittle(Fact.RAM, 9 << 30, 1))


def flags_of(*commands):
    found = (root.get_command(click.Context(root), name) for name in commands)
    return {flag for command in found for param in command.params for flag in param.opts}


def test_a_batchs_user_is_told_only_of_flags_that_run_has():
    advice = advice_for(Reader.BATCH)
    assert {"--vram", "--max-cpus"} < set(re.findall(r"--[\w-]+", advice)) <= flags_of("run")
    assert ".xml" not in advice and "boinccmd" not in advice


def test_a_volunteer_is_told_only_of_tags_that_the_client_reads_and_orders_that_boinccmd_has():
    advice = advice_for(Reader.VOLUNTEER)
    readers = " ".join(path.read_text() for path in (SOURCE / "_settings").glob("*.py"))
    assert not [tag for tag in re.findall(r"<(\w+)>", advice) if not re.search(rf"\b{tag}\b", readers)]
    require("boinccmd", "boinc-client")
    usage = subprocess.run(["boinccmd", "--help"], capture_output=True, text=True)
    known = set(re.findall(r"--\w+", usage.stdout + usage.stderr)) | flags_of("client")
    assert {"--read_cc_config"} < set(re.findall(r"--[\w-]+", advice)) <= known


def test_an_owner_is_told_only_of_flags_that_submit_has_and_keys_that_a_plan_has():
    advice = " ".join(map(owners_advice, REFUSALS))
    assert set(re.findall(r"--[\w-]+", advice)) <= flags_of("submit", "status")
    keys = {key for listed in re.findall(r"change ([\w ]+) in the variant's", advice) for key in listed.split(" or ")}
    assert len(keys) > 20 and keys <= set(PlanClass.__struct_fields__)


def told(reason, tasks=None, **projects):
    return chain.tell(r.Trace("a", reason, tasks or {}, projects), Reader.VOLUNTEER, NUMBERS)


def test_the_chain_names_each_cause_once_and_advises_on_those_that_can_be_mended():
    words, advice = told(r.NoWork(), p=r.Barred(Bar.NO_APPS), q=r.NoNewWork(), s=r.Barred(Bar.NO_APPS))
    assert words == (
        "there is no task for it, and no work is being fetched for it"
        " (p and s: it has no app for this resource; q: you asked for no new tasks from it)"
    )
    assert advice == "Run `boinccmd --project URL allowmorework`."


@pytest.mark.parametrize(
    ("trace", "words"),
    [
        (told(r.NoWork()), "no project is attached"),
        (told(r.NoWork(), p=r.NoNewWork(), q=r.Asking(1, 1.0)), "and q is being called now"),
        (told(r.NoWork(), p=r.NoDevice(1, {"a": r.Excluded(), "b": r.Paused()})), "(p: excluded for this app"),
        (
            told(r.InUse(("t",)), {"t": r.AllPaused(Pause(Cause.CPU_BUSY))}),
            "t, which stands still: computing is paused",
        ),
        (told(r.NoWork(), p=r.BackedOff(60, "a\n\x1b[2Jb")), r"(it said: a \x1b[2Jb)"),
    ],
)
def test_the_chain_ends_at_the_real_cause(trace, words):
    assert words in trace[0]
