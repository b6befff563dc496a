"""Why a host gets no work, as a clause for its volunteer: what was needed, and what the host has."""

from collections.abc import Sequence

from stoker._model import refusals as r
from stoker._model.plans import Number
from stoker._model.projects import CPU
from stoker._model.refusals import Fact
from stoker._wording import text

_FACTS = {
    Fact.CLIENT: "BOINC client",
    Fact.OS: "operating system version",
    Fact.ANDROID: "Android",
    Fact.LIBC: "C library (glibc)",
    Fact.CPU_VENDOR: "processor maker",
    Fact.CPU_MODEL: "processor model",
    Fact.GPU_MODEL: "GPU model",
    Fact.CAPABILITY: "compute capability",
    Fact.DRIVER: "graphics driver",
    Fact.CUDA: "CUDA",
    Fact.OPENCL: "OpenCL",
    Fact.OPENCL_DRIVER: "OpenCL driver",
    Fact.METAL: "Metal",
    Fact.VIRTUALBOX: "VirtualBox",
    Fact.BITS_64: "a 64-bit system",
    Fact.DOUBLE_PRECISION: "double precision",
    Fact.NO_OPENCL: "a driver without OpenCL",
    Fact.CPU_OPENCL: "an OpenCL driver for the processor",
    Fact.VM_ACCELERATION: "hardware virtualisation switched on",
    Fact.DOCKER: "Docker or Podman",
    Fact.WSL: "the Windows Subsystem for Linux",
}
_KINDS = {"nvidia": "NVIDIA GPU", "amd": "AMD GPU", "intel": "Intel GPU", "apple_gpu": "Apple GPU", CPU: "CPU"}
_APIS = {"cuda": "CUDA", "opencl": "OpenCL", "rocm": "ROCm", "cal": "CAL", "metal": "Metal"}


def explain(reason: r.Reason) -> str:
    """It is one line, whatever the host or a plug-in said."""
    words = _about_need(reason, "this computer") or _about_host(reason) or _about_now(reason)
    assert words, f"no wording for {reason!r}"
    return text.one_line(words)


def explain_for(batch: str, variant: str, reason: r.Reason) -> str:
    """With the batch and the variant in front, if there are any."""
    subject = f"{batch} ({variant})" if variant else batch
    return f"{subject}: {explain(reason)}" if subject else explain(reason)


def resource(kind: str) -> str:
    return _KINDS.get(kind, f"{kind} device")


def flops(amount: float) -> str:
    return f"{amount / 1e12:.3g} TFLOPS" if amount >= 0.9995e12 else f"{amount / 1e9:.3g} GFLOPS"


def _about_need(reason: r.Reason, who: str) -> str | None:
    match reason:
        case r.OnCard():
            return _about_need(reason.why, f"the {reason.model}")
        case r.WrongNumber():
            have = f"has {_dotted(reason.have)}" if reason.have else "reports none"
            return f"needs {_FACTS[reason.fact]} {_span(reason.least, reason.most)}, but {who} {have}"
        case r.TooLittle():
            return _too_little(reason, who)
        case r.GpuTooFast():
            return f"is for GPUs of up to {flops(reason.most_flops)}, but {who} has {flops(reason.have_flops)}"
        case r.NoMatch():
            return f"needs the {_FACTS[reason.fact]} to match `{reason.pattern}`, but it is `{reason.have}`"
        case r.Lacks():
            return f"needs {_FACTS[reason.fact]}, which {who} does not report"
        case r.LacksApi():
            have = f"only {text.listing([_APIS[api] for api in reason.have])}" if reason.have else "none"
            return f"needs a driver for {_APIS.get(reason.need, reason.need)}, but {who} has {have}"
    return None


def _too_little(reason: r.TooLittle, who: str) -> str:
    need, have = reason.need, reason.have or 0
    if reason.fact is Fact.CORES:
        return f"needs {text.count(int(need), 'CPU core')}, but BOINC may use {have:g} on {who}"
    if reason.fact is Fact.GPUS:
        return f"needs {need:g} cards like {who}, but this computer has {have:g}"
    if reason.fact is Fact.GPU_FLOPS:
        return f"needs a GPU of {flops(need)}, but {who} has {flops(have)}"
    what = {Fact.RAM: "memory", Fact.DISK: "free disk space", Fact.VRAM: "GPU memory"}[reason.fact]
    shown = text.size(int(need)), text.size(int(have))
    if shown[0] == shown[1]:
        shown = f"{need:,.0f} bytes", f"{have:,.0f} bytes"
    if reason.have is None:
        return f"needs {shown[0]} of {what}, but {who} does not report how much it has"
    had = f"{who} has {shown[1]}" if reason.fact is Fact.VRAM else f"BOINC may use {shown[1]} on {who}"
    return f"needs {shown[0]} of {what}, but {had}"


def _about_host(reason: r.Reason) -> str | None:
    match reason:
        case r.WrongPlatform():
            return f"runs on {_any_of(reason.need)}, but this computer is {text.listing(reason.have) or 'unnamed'}"
        case r.BadVirtualBox():
            return f"needs another VirtualBox than {_dotted(reason.have)}, which this computer has"
        case r.LacksFeatures():
            processor = reason.cpu_model or "this computer's processor"
            return f"needs a processor with {text.listing(reason.features)}, which {processor} lacks"
        case r.NoGpu():
            need = _any_of([resource(kind) for kind in reason.need])
            have = f"only {text.listing(reason.have)}" if reason.have else "none"
            return f"needs one {need}, but this computer reports {have}"
        case r.NotListed():
            have = f"only {text.listing(reason.have)}" if reason.have else "none"
            return f"needs an app named `{reason.app}` in this computer's app_info.xml, which lists {have}"
        case r.HookRefused():
            return reason.words.strip() or "the project's own rule refused this computer"
        case r.HookFailed():
            return "the project's own rule for it failed, through no fault of this computer"
    return None


def _about_now(reason: r.Reason) -> str | None:
    match reason:
        case r.NoJobs():
            return "no job is waiting that this computer could take"
        case r.NotAsked() if reason.model:
            return f"has work for the {reason.model}, but this computer asked only for its other cards"
        case r.NotAsked():
            return f"has {resource(reason.resource)} work, but this computer asked for none"
        case r.TooLate():
            need, allowed = text.duration(reason.need_s), text.duration(reason.deadline_s)
            return f"a task must be back within {allowed}, but this computer would need about {need}"
        case r.OverQuota() if reason.failures:
            return (
                f"{text.count(reason.failures, 'task')} failed on this computer within a day, which with the "
                f"{reason.held} that it holds fills its quota of {reason.most}. "
                f"It gets more after a success, or in {text.duration(reason.wait_s)}"
            )
        case r.OverQuota():
            return f"this computer holds its quota of {text.count(reason.most, 'task')}, which grows as they succeed"
        case r.HoldsTheMost():
            return f"this computer holds the most tasks that are allowed for such devices, {reason.most:,}"
        case r.SizeUnknown():
            held = text.count(reason.held, "task")
            return f"the length of its jobs is not known yet; this computer has {held}, and gets more once one is timed"
        case r.HasItsShare():
            held = text.count(reason.held, "task")
            return f"this computer has {held}, and the {reason.waiting:,} left are kept for whichever is free first"
    return None


def _any_of(words: Sequence[str]) -> str:
    return " or ".join(words)


def _dotted(number: Number) -> str:
    return ".".join(map(str, number))


def _span(least: Number, most: Number) -> str:
    if least and most:
        return f"from {_dotted(least)} to {_dotted(most)}"
    return f"{_dotted(least)} or later" if least else f"{_dotted(most)} or earlier"
