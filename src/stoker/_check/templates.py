"""A stock project's job templates, and its wrapper's job.xml. Only the check reads them."""

from collections.abc import Callable
from pathlib import Path

from stoker._check.kinds import Kind
from stoker._input.problems import Problems
from stoker._settings import values as v
from stoker._settings.shapes import Leaf, Many, Shape, skipped
from stoker._settings.sheet import Block, Sheet

_AMOUNT, _COUNT = v.number(0, 1e300), v.whole(0, 2**31 - 1)
_RBOINC = {"rboinc": skipped}  # for a tool that submits from afar


def _all(read: Leaf, tags: str) -> dict[str, Leaf]:
    return dict.fromkeys(tags.split(), read)


_INPUT: Shape = {
    "file_info": Many(
        {
            **_all(v.flag, "gzip sticky no_delete report_on_rpc executable"),
            **_all(_AMOUNT, "nbytes gzipped_nbytes sticky_lifetime"),
            **_all(v.words, "physical_name md5_cksum"),
            "number": _COUNT,
            "url": Many(v.words),
        }
    ),
    "workunit": {
        "file_ref": Many(
            {"file_number": _COUNT, **_all(v.words, "open_name file_name"), "copy_file": v.flag, **_RBOINC}
        ),
        "command_line": v.words,
        **_all(_AMOUNT, "rsc_fpops_est rsc_fpops_bound rsc_memory_bound rsc_disk_bound rsc_bandwidth_bound credit"),
        **_all(_COUNT, "batch delay_bound min_quorum target_nresults size_class"),
        **_all(_COUNT, "max_error_results max_total_results max_success_results"),
    },
    **_RBOINC,
}
_OUTPUT: Shape = {
    "file_info": Many(
        {
            **_all(v.flag, "generated_locally upload_when_present gzip_when_done no_delete sticky"),
            **_all(_AMOUNT, "max_nbytes sticky_lifetime"),
            **dict.fromkeys(("url", "upload_url"), Many(v.words)),
            "name": v.words,
            **_RBOINC,
        }
    ),
    "result": {
        "file_ref": Many({**_all(v.words, "file_name open_name"), **_all(v.flag, "copy_file optional no_validate")}),
        "report_immediately": v.flag,
    },
}
_JOB: Shape = {
    "task": Many(
        {
            **_all(v.words, "application exec_dir command_line stdin_filename stdout_filename stderr_filename"),
            **_all(v.words, "checkpoint_filename fraction_done_filename"),
            **_all(v.flag, "daemon forward_slashes multi_process append_cmdline_args"),
            **_all(_AMOUNT, "weight time_limit"),
            "priority": v.whole(0, 5),
            "setenv": Many(v.words),
        }
    ),
    "unzip_input": Many({"zipfilename": Many(v.words)}),
    "zip_output": {"zipfilename": v.words, "filename": Many(v.words)},
    "enable_graphics_support": v.flag,
}


def read_input_template(path: Path) -> Sheet:
    sheet = Sheet(path, "input template", shape={"input_template": _INPUT, **_INPUT})
    if sheet.broken:
        return sheet
    if "workunit" not in sheet.root:
        sheet.error(sheet.root.line, "there is no <workunit>, so no job can be made from it. Add one")
        return sheet
    work, files = sheet.root["workunit"], len(sheet.root.each("file_info"))
    if work.element.find("workunit"):
        words = "this <workunit> holds another, so the inner one's settings are lost. Call the outer <input_template>"
        sheet.error(work.line, words)
    references = work.each("file_ref")
    for place, reference in enumerate(references):
        sheet.complete(reference, "open_name")
        if "file_name" not in reference and reference.get("file_number", place) >= files:
            words = f"this <file_ref> is for file {reference.get('file_number', place)}, counted from 0, of {files}"
            sheet.error(reference.line, f"{words}, so no job can be made. Add a <file_info>, or correct <file_number>")
    if work and files > len(references):
        words = "there are more <file_info> than <file_ref>, so a file would not reach the job. Add a <file_ref>"
        sheet.warn(work.line, words)
    _check_order(sheet, work, "rsc_fpops_est", "rsc_fpops_bound", "tasks would be aborted as taking too long")
    _check_order(sheet, work, "min_quorum", "max_total_results", "no job could be validated")
    _check_order(sheet, work, "min_quorum", "max_success_results", "no job could be validated")
    return sheet


def _check_order(sheet: Sheet, work: Block, lower: str, upper: str, effect: str) -> None:
    if work.get(upper) and work.get(lower, 0) > work[upper]:
        sheet.error(work.lines[upper], f"<{upper}> is below <{lower}>, so {effect}. Raise it")


def read_output_template(path: Path) -> Sheet:
    sheet = Sheet(path, "output template", shape={"output_template": _OUTPUT, **_OUTPUT})
    if sheet.broken:
        return sheet
    if "result" not in sheet.root:
        sheet.error(sheet.root.line, "there is no <result>, so no task can be made from it. Add one")
    files = sheet.root.each("file_info")
    for file in files:
        sheet.complete(file, "name", "max_nbytes")
    names = {file.get("name") for file in files}
    for reference in sheet.root.part("result").each("file_ref"):
        if sheet.complete(reference, "file_name", "open_name") and reference["file_name"] not in names:
            words = f"no <file_info> is named `{reference['file_name'][:60]}`, so clients would refuse the task"
            sheet.error(reference.lines["file_name"], f"{words}. Add one, or correct the name")
    return sheet


def read_job(path: Path) -> Sheet:
    sheet = Sheet(path, "job.xml", shape={"job_desc": _JOB})
    for task in sheet.root.each("task"):
        sheet.complete(task, "application")
    if sheet.root.sound and "task" not in sheet.root:
        sheet.error(sheet.root.line, "there is no <task>, so the wrapper would run nothing. Add one")
    return sheet


CHECKS: dict[Kind, Callable[[Path, Problems], None]] = {
    Kind.INPUT_TEMPLATE: lambda path, found: found.extend(read_input_template(path).problems),
    Kind.OUTPUT_TEMPLATE: lambda path, found: found.extend(read_output_template(path).problems),
    Kind.JOB: lambda path, found: found.extend(read_job(path).problems),
}
