"""What the user can do about each reason, with the flag, setting or command that their kind of stoker has.

Every kind of reason is either given advice here, or listed as one that passes by itself.
"""

import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from stoker._model import reasons as r
from stoker._model.devices import DeviceId
from stoker._model.events import Cause
from stoker._model.projects import Bar
from stoker._model.work import Hold
from stoker._wording.reasons import Numbers, is_others_doing

_MOST = 3


class Reader(StrEnum):
    BATCH = "batch"  # has the flags of `stoker run`, and a batch file
    VOLUNTEER = "volunteer"  # has BOINC's files, preferences and boinccmd


class _Advice(NamedTuple):
    batch: str
    volunteer: str


def _both(words: str) -> _Advice:
    return _Advice(words, words)


def _volunteer(words: str) -> _Advice:
    return _Advice("", words)


_OTHER_APP = "Choose an app that suits the card on the project's web site, or attach a project that has one."
_DOCTOR = "`stoker doctor` checks the driver. The card is used again once it passes its check."
_RESUME = _both("Run `stoker devices resume {card}`.")
_LOGS = "`stoker logs JOB` shows its output."
_TASK_LOGS = "`stoker logs TASK` shows what the app wrote."
_CALL = "`boinccmd --project URL update`"
_RAM = "Raise <ram_max_used_busy_pct> and <ram_max_used_idle_pct> in global_prefs_override.xml."
_DISK = "Free some disk space, or raise <disk_max_used_gb> or <disk_max_used_pct> in global_prefs_override.xml."
_CPUS = "Raise <max_ncpus_pct> in global_prefs_override.xml, or lower <cpu_usage> or <avg_ncpus> in app_config.xml."
_SMALLER_BUFFER = "Lower <work_buf_min_days> and <work_buf_additional_days> in global_prefs_override.xml."
_FREE_CARD = "End the other programs on the card, which `nvidia-smi` or your vendor's tool lists."
_LESS_VRAM = "If the job can do with less, lower `--vram` (vram in a batch file)."

_ADVICE: dict[type[r.Reason], _Advice] = {
    r.Hidden: _both("Start stoker without {reason.variable} in its environment, or add the card to it."),
    r.WrongKind: _Advice("Change or leave out `--gpu-type` (gpu_type in a batch file).", _OTHER_APP),
    r.NotSuited: _volunteer(_OTHER_APP),
    r.LacksApi: _Advice(
        "Install the card's {reason.api} driver, or leave out `--api` (api in a batch file).",
        "Install the card's {reason.api} driver. `stoker doctor` says which drivers it finds.",
    ),
    r.NeedsCapability: _Advice(
        "If the program runs on such a card, lower `--min-capability` (min_capability in a batch file).", _OTHER_APP
    ),
    r.CardTooSmall: _Advice(_LESS_VRAM, _OTHER_APP),
    r.Integrated: _Advice("To use it, give `--gpu-type` or `--api` (gpu_type or api in a batch file).", ""),
    r.MigRunsAlone: _Advice(
        "Use `--gpus 1`, or turn MIG off with `nvidia-smi -mig 0`.", "Turn MIG off with `nvidia-smi -mig 0`."
    ),
    r.Faulty: _both(_DOCTOR),
    r.ProbeFailed: _both(_DOCTOR),
    r.FailsTasks: _both("Check the card's cooling, power and clocks. `stoker devices resume {card}` ends its rest."),
    r.Prohibited: _both("As root, run `nvidia-smi -i {id} -c DEFAULT`."),
    r.HeldByOther: _both("End that process, or as root let others in with `nvidia-smi -i {id} -c DEFAULT`."),
    r.CardFull: _both(_FREE_CARD),
    r.Paused: _RESUME,
    r.Draining: _RESUME,
    r.TooHot: _Advice(
        "Improve its cooling, or raise `--max-temp`.",
        "Improve its cooling, or raise <max_temperature> in the <gpu_temperature> of cc_config.xml.",
    ),
    r.Slowed: _Advice(_LOGS, _TASK_LOGS),
    r.NeedsVram: _Advice(_LESS_VRAM, "Run fewer tasks on the card, with a larger <gpu_usage> in app_config.xml."),
    r.KeptOff: _Advice(
        "Build the program for that model, or keep it off with `--min-capability` or `--gpu-type`.",
        "Update the card's driver, or keep the app off the card with <exclude_gpu> in cc_config.xml.",
    ),
    r.AlreadyFailed: _Advice(_LOGS, _TASK_LOGS),
    r.NeedsCpus: _Advice(
        "If a job keeps fewer cores busy, lower `--cpus` (cpus in a batch file).",
        "If a task keeps fewer cores busy, lower <avg_ncpus> in app_config.xml.",
    ),
    r.NeedsRam: _Advice(
        "End other programs that hold RAM, or lower `--mem` (mem in a batch file).", "End other programs that hold RAM."
    ),
    r.NoWork: _Advice("", "Attach a project that has work for this card: `boinccmd --project_attach URL KEY`."),
    r.Exited: _Advice(f"{_LOGS} `--retry-failed` runs it again.", _TASK_LOGS),
    r.TimedOut: _Advice("Raise `--timeout` (timeout in a batch file), and add `--retry-failed`.", _TASK_LOGS),
    r.FailedEverywhere: _Advice(f"{_LOGS} `--retry-failed` runs it again.", _TASK_LOGS),
    r.TooManyExcuses: _both("`stoker doctor` checks the driver and the cards."),
    r.MissedDeadline: _volunteer(_SMALLER_BUFFER),
    r.OverRam: _volunteer(_RAM),
    r.Ignored: _volunteer(
        "Remove what names it from cc_config.xml: <ignore_gpu>, <ignore_nvidia_dev>, <ignore_ati_dev>,"
        " <ignore_intel_dev> or <no_gpus>."
    ),
    r.Reserved: _volunteer("End {reason.program}, or remove its <reserve_gpu> from cc_config.xml."),
    r.Excluded: _volunteer(
        "Remove the card's <exclude_gpu> from cc_config.xml, or its <max_concurrent> of 0 from app_config.xml."
    ),
    r.Capped: _volunteer("Raise the app's <max_concurrent> in the project's app_config.xml."),
    r.ProjectSuspended: _volunteer("Run `boinccmd --project URL resume`."),
    r.KeepsFailing: _volunteer(f"{_TASK_LOGS} Update the driver, or choose another app on the project's web site."),
    r.TooSlow: _volunteer("Choose an app with shorter tasks on the project's web site."),
    r.OverLimit: _volunteer("Raise <max_ncpus_pct> or <ram_max_used_busy_pct> in global_prefs_override.xml."),
    r.Silent: _volunteer(f"{_TASK_LOGS} It is started again after the <frozen_seconds> of cc_config.xml."),
    r.StandsStill: _volunteer(f"{_TASK_LOGS} `boinccmd --task URL TASK abort` gives it up."),
    r.BackedOff: _volunteer(f"{_CALL} calls it now. Another project can fill such gaps."),
    r.NoNewWork: _volunteer("Run `boinccmd --project URL allowmorework`."),
    r.TransfersStalled: _volunteer(
        "`boinccmd --get_file_transfers` lists them, and `boinccmd --network_available` tries them again."
    ),
    r.DiskFull: _volunteer(_DISK),
    r.Backup: _volunteer("To have it asked like the others, give it a resource share above 0 on its web site."),
    r.BufferFull: _volunteer("To queue more, raise <work_buf_min_days> in global_prefs_override.xml."),
    r.NotItsTurn: _volunteer("To give it more, raise its resource share on its web site."),
    r.FeedsGpus: _volunteer("If GPU tasks keep less of a core busy, lower their <cpu_usage> in app_config.xml."),
}
_HOLDS = {
    Hold.DOWNLOADING: "If that lasts, `boinccmd --get_file_transfers` says what holds them up.",
    Hold.USER: "Run `boinccmd --task URL TASK resume`.",
    Hold.NETWORK: "Run `boinccmd --set_network_mode always`.",
    Hold.PROGRAM: "Put the program that app_info.xml names in the project's folder.",
}
_BARS = {
    Bar.NO_APPS: "If no other project has one, attach one that does: `boinccmd --project_attach URL KEY`.",
    Bar.PREFERENCES: "Allow it in the project's preferences on its web site, then run `boinccmd --project URL update`.",
}
_PAUSES = {
    Cause.USER: "Run `boinccmd --set_{mode}_mode auto`.",
    Cause.BATTERY: "Plug the computer in, or set <run_on_batteries> to 1 in global_prefs_override.xml.",
    Cause.USER_ACTIVE: "Set <run_{gpu}if_user_active> to 1 in global_prefs_override.xml.",
    Cause.NO_RECENT_INPUT: "Set <suspend_if_no_recent_input> to 0 in global_prefs_override.xml.",
    Cause.TIME_OF_DAY: "Change <{net}start_hour> and <{net}end_hour>, or <day_prefs>, in global_prefs_override.xml.",
    Cause.EXCLUSIVE_APP: "End that program, or remove its <exclusive_{gpu}app> from cc_config.xml.",
    Cause.CPU_BUSY: "Set <suspend_cpu_usage> and <niu_suspend_cpu_usage> to 0 in global_prefs_override.xml.",
    Cause.CPU_HOT: "Improve the cooling, or raise <max_cpu_temperature> in cc_config.xml.",
    Cause.START_DELAY: "To start sooner next time, lower <start_delay> or `--start_delay`.",
    Cause.BENCHMARK: "",
    Cause.DISK: _DISK,
    Cause.QUOTA: "Raise <daily_xfer_limit_mb> in global_prefs_override.xml.",
}
_REREAD = {
    "boinccmd --read_cc_config": ("cc_config.xml", "app_config.xml", "app_info.xml"),
    "boinccmd --read_global_prefs_override": ("global_prefs_override.xml",),
}

# Nothing is wrong, or it passes by itself.
_PASSING = (
    *(r.BeingChecked, r.InUse, r.HeldFor, r.SoonerOnGpu, r.Placed, r.Restored, r.ShuttingDown, r.Unverified),
    *(r.Withdrawn, r.AskedToWait, r.SavedElsewhere, r.ForDeadline, r.ForShare, r.ForGpuTasks),
    *(r.Calling, r.Asking, r.DeadlinesFull, r.Untested, r.TooManyTasks),
)


def advise(reason: r.Reason, reader: Reader, numbers: Numbers, card: DeviceId | None = None) -> str:
    """Whole sentences, or none if there is nothing to do. `card` is the one that the reason is about."""
    return advise_all([reason], reader, numbers, card)


def advise_all(reasons: Iterable[r.Reason], reader: Reader, numbers: Numbers, card: DeviceId | None) -> str:
    steps = (
        _step(leaf, reader, str(numbers.get(device, "CARD")) if device else "CARD", device or "CARD")
        for reason in reasons
        for leaf, device in _leaves(reason, card)
    )
    chosen = [step for step in dict.fromkeys(steps) if step][:_MOST]
    words = " ".join(dict.fromkeys(sentences(" ".join(chosen))))
    return f"{words} {rereading(words)}".strip()


def rereading(words: str) -> str:
    """How to have the client take up an edit of the files that they name."""
    commands = [f"`{command}`" for command, files in _REREAD.items() if any(file in words for file in files)]
    return f"An edit takes effect with {' and '.join(commands)}." if commands else ""


def sentences(advice: str) -> list[str]:
    return re.split(r"(?<=\.) ", advice) if advice else []


def _leaves(reason: r.Reason, card: DeviceId | None) -> Iterator[tuple[r.Reason, DeviceId | None]]:
    match reason:
        case r.Waiting():
            for each in reason.variants.values():
                yield from _leaves(each, card)
        case r.NoDevice() if reason.refusals:
            yield from ((each, device) for device, each in reason.refusals.items())
        case r.CardTrouble():
            yield reason.trouble, reason.device
        case _:
            yield reason, card


def _step(reason: r.Reason, reader: Reader, number: str, device: str) -> str:
    if isinstance(reason, _PASSING):
        return ""
    advice = _particular(reason) or _ADVICE[type(reason)]
    return (advice.batch if reader is Reader.BATCH else advice.volunteer).format(reason=reason, card=number, id=device)


def _particular(reason: r.Reason) -> _Advice | None:
    """Where the advice depends on more than the kind."""
    match reason:
        case r.NoDevice():
            missing = "`stoker doctor` says which cards and drivers it finds."
            return _Advice(f"{missing} `--gpus` sets how many a job needs.", missing)
        case r.NeedsVram() if is_others_doing(reason):
            return _Advice(f"{_FREE_CARD} {_LESS_VRAM}", _FREE_CARD)
        case r.NeedsCpus(limited=True):
            return _Advice("Raise `--max-cpus`, or lower `--cpus` (cpus in a batch file).", _CPUS)
        case r.NeedsRam(limited=True):
            return _volunteer(_RAM)
        case r.Capped(app=None):
            return _volunteer("Raise <project_max_concurrent> in the project's app_config.xml.")
        case r.Held():
            return _volunteer(_HOLDS[reason.hold])
        case r.Barred():
            return _volunteer(_BARS[reason.bar])
        case r.BackedOff() if reason.said:
            return _volunteer(f"If what it said can be mended, do so and run {_CALL}.")
        case r.Deferred():
            return _volunteer(
                f"Check the network and the project's web site, and run {_CALL}." if reason.failures else ""
            )
        case r.AllPaused():
            mode, gpu = ("gpu", "gpu_") if reason.gpus_only else ("run", "")
            words = _PAUSES[reason.pause.cause].format(mode=mode, gpu=gpu, net="")
            return _Advice("Resume the batch in `stoker dashboard`.", words)
        case r.NetworkPaused():
            return _volunteer(_PAUSES[reason.pause.cause].format(mode="network", gpu="", net="net_"))
    return None
