"""What a project's owner can do about a host that gets no work, or a job that no host takes.

The store keeps a refusal as the words that the host was sent, so the advice goes by those. The first row that matches
wins, and a row with no advice is a refusal that passes by itself.
"""

import re
from collections.abc import Iterable


def _plan(*keys: str) -> str:
    return f"If the app can do without, change {' or '.join(keys)} in the variant's [variant.plan], and submit again."


def _need(flag: str) -> str:
    key = flag.replace("-", "_")
    return f"If the jobs can do with less, submit again with a lower `--{flag}` ({key} in a batch file)."


_SPAN = r"(from )?[\d.]+ (or later|or earlier|to)"
_ROWS = (
    (r"needs BOINC client", _plan("min_client", "max_client")),
    (r"needs operating system version", _plan("min_os", "max_os")),
    (r"needs the operating system version to match", _plan("os_pattern")),
    (r"needs Android", _plan("min_android", "max_android")),
    (r"needs C library", _plan("min_libc")),
    (r"needs the processor maker to match", _plan("cpu_vendor_pattern")),
    (r"needs the processor model to match", _plan("cpu_model_pattern")),
    (r"needs the GPU model to match", _plan("gpu_model_pattern")),
    (r"needs compute capability", _plan("min_capability", "max_capability")),
    (r"needs graphics driver", f"The volunteer can change the driver. {_plan('min_driver', 'max_driver')}"),
    (rf"needs CUDA {_SPAN}", f"The volunteer can change the driver. {_plan('min_cuda', 'max_cuda')}"),
    (rf"needs OpenCL {_SPAN}", _plan("min_opencl", "max_opencl")),
    (r"needs OpenCL driver", _plan("min_opencl_driver", "max_opencl_driver")),
    (r"needs Metal", _plan("min_metal")),
    (r"needs another VirtualBox", _plan("bad_virtualbox")),
    (r"needs VirtualBox", _plan("virtualbox", "min_virtualbox", "max_virtualbox")),
    (r"needs a 64-bit system", _plan("is_64_bit")),
    (r"needs double precision", _plan("double_precision")),
    (r"needs a driver without OpenCL", _plan("without_opencl")),
    (r"needs hardware virtualisation", _plan("vm_acceleration")),
    (r"needs Docker", _plan("docker")),
    (r"needs the Windows Subsystem", _plan("wsl")),
    (r"needs a processor with", _plan("cpu_features")),
    (r"needs a GPU of [\d.]", _plan("min_gpu_flops")),
    (r"is for GPUs of up to", _plan("max_gpu_flops")),
    (
        r"needs (a driver for|an OpenCL driver)",
        "The volunteer can install it, or you can add a variant for another api.",
    ),
    (r"needs [\d,]+ CPU cores?, ", f"The volunteer can allow more cores. {_need('cpus')}"),
    (r"needs \S+ cards like", _need("gpus")),
    (r"needs [^ ]+ \w+ of GPU memory", _need("vram")),
    (r"needs [^ ]+ \w+ of memory", f"The volunteer can allow more memory. {_need('mem')}"),
    (r"needs [^ ]+ \w+ of free disk", "The volunteer can allow more disk, or you can lower disk in the batch file."),
    (r"runs on .+, but this computer is", "Add a [[variant]] for that platform to the batch file, and submit again."),
    (r"needs one .+, but this computer reports", "Add a [[variant]] that runs on the CPU, or on the host's cards."),
    (r"needs an app named", "The volunteer can add that app to app_info.xml, or remove the file."),
    (r"own rule for it failed", "Mend the plan class's hook, and submit again. `stoker plan match` tries it out."),
    (r"no job is waiting", "`stoker submit` adds jobs."),
    (r"but this computer asked (for none|only for)", "The host's client chose so. There, `stoker why` says why."),
    (r"a task must be back within", "Raise deadline in the batch file, or make the jobs shorter."),
    (r"failed on this computer within a day", "`stoker status --jobs` and `stoker logs JOB` show why they failed."),
    (r"length of its jobs is not known", "To have more sent at once, state it as estimate in the batch file."),
    (r"need a copy from another account", "With a quorum above 1, more accounts must join: `stoker account invite`."),
    (r"holds a signing key that", "The volunteer must detach from the project and attach again."),
    (r"holds its quota of|holds the most tasks|kept for whichever is free first", ""),
    (r"No host has called the project yet", "Attach one: `stoker client --attach_project URL KEY`."),
    (r"`stoker server` is running", "Start it with `stoker server`."),
    (r"is not served until it is submitted again", "Run `stoker submit`."),
)
BLOCKED = "Its account is blocked."
NOT_ASKING = (
    "A host gets work only when it asks. On that machine, `stoker why` or BOINC's event log says why it does not."
)
_HOOK = "That is the answer of the plan class's hook. `stoker plan match` tries a change out."
_MOST = 3


def advise_host(refusals: Iterable[str]) -> str:
    """Words that are not ours are a plug-in's."""
    found = (next((advice for pattern, advice in _ROWS if re.search(pattern, words)), _HOOK) for words in refusals)
    return _joined(found)


def advise_blocked(account: int) -> str:
    return f"`stoker account block {account} --undo` lets it in again."


def advise_job(sentences: Iterable[str]) -> str:
    """For what the store says that a served job waits for."""
    said = " ".join(sentences)
    found = [(match.start(), advice) for pattern, advice in _ROWS if (match := re.search(pattern, said, re.IGNORECASE))]
    return _joined(advice for _, advice in sorted(found))


def _joined(advice: Iterable[str]) -> str:
    return " ".join([each for each in dict.fromkeys(advice) if each][:_MOST])
