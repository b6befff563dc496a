"""Makes a task that is over ready to upload and report. All of it can be repeated after a crash."""

import asyncio
import contextlib

from stoker._abi.markup import writable
from stoker._client.apps.endings import MACHINE_RETRY_S, cause, is_machines
from stoker._client.apps.outputs import Output, disk_usage, outputs
from stoker._client.apps.slot import STDERR
from stoker._client.apps.task import Task
from stoker._wire.records import CLIENT_VERSION, Status

_STDERR_BYTES = 63 << 10
_MESSAGE_BYTES = 800  # with the wrapping, all has to fit a server's column of 64 KiB
_END_TAGS = ("stderr_out", "stderr_txt", "message", "result", "scheduler_request")
_TOPIC = "keeping outputs"


async def conclude(task: Task, status: int, message: str | None) -> None:
    result, active, slot = task.result, task.active, task.slot
    stderr = ""
    if active and slot:
        with contextlib.suppress(OSError):
            stderr = slot.read(STDERR, _STDERR_BYTES) or ""
        owed = outputs(task, slot)
        used = await asyncio.to_thread(disk_usage, slot, owed)
        for output in owed if status == 0 else ():
            await _deliver(task, output)
        result.final_cpu_time = max(result.final_cpu_time, active.checkpoint_cpu_time)
        result.final_elapsed_time = max(result.final_elapsed_time, active.checkpoint_elapsed_time)
        result.final_peak_working_set_size = active.peak_working_set_size
        result.final_peak_swap_size = active.peak_swap_size
        result.final_peak_disk_usage = max(active.peak_disk_usage, float(used))
    result.stderr_out = wrapped(stderr, message)
    task.save(result)


def wrapped(stderr: str, message: str | None) -> str:
    version = f"<core_client_version>{'.'.join(map(str, CLIENT_VERSION))}</core_client_version>"
    parts = [
        f"<message>\n{_harmless(message)[:_MESSAGE_BYTES].decode(errors='ignore')}</message>\n" if message else "",
        f"<stderr_txt>\n{_harmless(stderr)[-_STDERR_BYTES:].decode(errors='ignore')}\n</stderr_txt>\n"
        if stderr
        else "",
    ]
    return f"{version}\n<![CDATA[\n{''.join(parts)}]]>" if any(parts) else version


def _harmless(text: str) -> bytes:
    """It cannot end any of the elements around it."""
    text = writable(text).replace("]]>", "]]&gt;")
    for tag in _END_TAGS:
        text = text.replace(f"</{tag}>", f"&lt;/{tag}>")
    return text.encode()


async def _deliver(task: Task, output: Output) -> None:
    """Finished work waits for as long as the machine is short of something."""
    while task.current:
        try:
            facts = await asyncio.to_thread(output.deliver, keep=False)
        except OSError as error:
            if is_machines(error):
                task.alert(f"Cannot keep the outputs of a finished task: {cause(error)}. It will wait.", _TOPIC)
                await asyncio.sleep(MACHINE_RETRY_S)
                continue
            output.file.status, output.file.error_msg = Status.OUTPUT_MISSING, f"it could not be kept: {cause(error)}"
            task.save(output.file)
        else:
            if facts:
                output.note(task, *facts)
        task.context.log.settle(_TOPIC, task.project)
        return
