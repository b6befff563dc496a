"""Answers a scheduler request by the stock server's rules.

GPUs are served before the CPU. Each resource gets jobs until both its seconds and its instances are used up, and
instances alone ask for nothing. The one card that a request describes for a vendor stands for all of them. Deadlines
are not checked, so a client gets all the work that it asks for.
"""

import gzip
import hashlib
import math
import time

from tests.doubles.project.markup import element, fields

_ACCOUNT = {"userid": 1, "user_name": "Volunteer", "user_total_credit": 0, "host_total_credit": 0, "team_name": ""}


def reply_to(project, request):
    if not request.markup.rstrip().endswith("</scheduler_request>"):
        return _refusal("Error in request message: no end tag", project.request_delay)
    if request.markup.text("authenticator") not in project.accounts:
        return _refusal("Invalid or missing account key.", 3600)
    head = {"scheduler_version": 803, "dont_use_dcf": True, "master_url": project.url, "project_name": project.name}
    head |= {"request_delay": project.request_delay, "hostid": _new_host_id(project, request), **_ACCOUNT}
    head["rss_feeds"] = {"rss_feed": {"url": f"{project.url}notices.php?userid=1&auth=1_f", "poll_interval": 86400}}
    if not request.anonymous:
        served = {version.resource for version in project.versions}
        head["no_rsc_apps"] = [name for name in ("CPU", "NVIDIA", "ATI", "intel_gpu") if name not in served]
    parts = [fields(**head | project.reply_fields), _take_reports(project, request), _take_trickles(project, request)]
    parts += [_aborts(project, request), _signing_key(project, request), *project.once]
    project.once.clear()
    parts.append(_describe(project, request, _lost_jobs(project, request) or _dispatch(project, request)))
    return element("scheduler_reply", "\n" + "".join(parts))


def _refusal(text, delay):
    return element("scheduler_reply", f'\n<message priority="notice">{text}</message>\n{fields(request_delay=delay)}')


def _new_host_id(project, request):
    """None for a known host whose sequence number has not gone back."""
    host, number = int(request.markup.number("hostid")), request.markup.number("rpc_seqno")
    if host in project.hosts and number >= project.hosts[host]:
        project.hosts[host] = number
        return None
    project.hosts[len(project.hosts) + 1] = 0
    return len(project.hosts)


def _take_reports(project, request):
    for report in request.reports:
        if report.name in project.sent:
            project.reports.setdefault(report.name, report)
    return fields(result_ack=[{"name": report.name} for report in request.reports])


def _take_trickles(project, request):
    messages = request.markup.all("msg_from_host")
    project.trickles += messages
    return fields(message_ack=bool(messages))


def _aborts(project, request):
    return "".join(element(project.aborts[name], {"name": name}) for name in request.held if name in project.aborts)


def _signing_key(project, request):
    held, current = request.markup.text("code_sign_key"), project.signing_keys[-1]
    if held == current.public.strip():
        return ""
    old = next((key for key in project.signing_keys if key.public.strip() == held), None)
    signature = old and "\n" + old.sign(current.public.rstrip().encode())
    return fields(code_sign_key="\n" + current.public, code_sign_key_signature=signature)


def _lost_jobs(project, request):
    if not project.resend_lost:
        return []
    return [pair for name, pair in project.sent.items() if name not in project.reports and name not in request.held]


def _dispatch(project, request):
    chosen = []
    if request.markup.number("dont_send_work"):
        return chosen
    for resource in (*request.coprocs, "CPU"):
        want = request.wants(resource)
        seconds, instances = want.seconds, want.instances if want.seconds > 0 else 0
        if project.generous and seconds > 0:
            seconds = math.inf
        versions = [each for each in _usable_versions(project, request) if each.resource == resource]
        for job in project.unsent:
            if (seconds <= 0 and instances <= 0) or len(chosen) >= project.jobs_per_reply:
                break
            fitting = [each for each in versions if each.app == job.app and job.plan_class in (None, each.plan_class)]
            if fitting:
                version = max(fitting, key=lambda each: (each.flops, each.number))
                project.sent[job.name] = job, version
                chosen.append((job, version))
                seconds -= job.estimate * 1e9 / version.flops
                instances -= version.gpus or version.cpus
    return chosen


def _usable_versions(project, request):
    if request.anonymous:
        return request.versions
    return [version for version in project.versions if _suits(version, request)]


def _suits(version, request):
    if version.platform not in request.platforms:
        return False
    if version.plan_class and not request.markup.number("client_cap_plan_class"):
        return False
    if not version.gpus:
        return True
    if not (card := request.coprocs.get(version.gpu_type)):
        return False
    return (
        card.number("count") >= version.gpus
        and (card.number("major"), card.number("minor")) >= version.min_capability
        and (card.number("totalGlobalMem") or card.number("available_ram")) >= version.gpu_ram
    )


def _describe(project, request, chosen):
    request.sent = [job.name for job, _ in chosen]
    records = []
    for job, version in chosen:
        if not request.anonymous:
            records.append(element("app", {"name": job.app, "user_friendly_name": job.app.title()}))
            records += [_download(project, file, signed=True) for file in version.files]
            records.append(_app_version(version))
        records += [_download(project, file, signed=False) for file in job.inputs]
        records += [_workunit(job), *(_upload(project, job, output) for output in job.outputs), _result(job, version)]
    return "".join(dict.fromkeys(records))


def _download(project, file, signed):
    urls = [f"{project.url}download{mirror}/{file.name}" for mirror in range(file.mirrors)]
    record = {"name": file.name, "url": urls, "nbytes": len(file.content)}
    record |= {"executable": file.executable, "sticky": file.sticky}
    if file.gzip == "url":
        record |= {"gzipped_url": [f"{url}.gz" for url in urls], "gzipped_nbytes": len(gzipped(file))}
    if signed:
        return element("file_info", record | {"file_signature": "\n" + project.signing_keys[-1].sign(file.content)})
    return element("file_info", record | {"md5_cksum": hashlib.md5(file.content).hexdigest()})


def gzipped(file):
    return gzip.compress(file.content, mtime=0)


def _upload(project, job, output):
    name = job.output_name(output.open_name)
    record = {"name": name, "generated_locally": True, "upload_when_present": True, "max_nbytes": output.max_nbytes}
    record |= {"url": f"{project.url}file_upload_handler", "gzip_when_done": output.gzip}
    return element("file_info", record | {"xml_signature": "\n" + project.upload_certificate(name, output.max_nbytes)})


def _reference(file):
    return {"file_name": file.name, "open_name": file.open_name, "copy_file": file.copy}


def _app_version(version):
    main, *others = map(_reference, version.files)
    record = {
        "app_name": version.app,
        "version_num": version.number,
        "api_version": version.api_version,
        "file_ref": [main | {"main_program": True}, *others],
        "platform": version.platform,
        "plan_class": version.plan_class or None,
        "avg_ncpus": version.cpus,
        "flops": version.flops,
        "cmdline": version.cmdline,
        "coproc": {"type": version.gpu_type, "count": version.gpus} if version.gpus else None,
        "gpu_ram": version.gpu_ram or None,
    }
    return element("app_version", record | version.extra)


def _workunit(job):
    record = {
        "rsc_fpops_est": job.estimate * 1e9,
        "rsc_fpops_bound": job.time_limit * 1e9,
        "rsc_memory_bound": job.memory_bound,
        "rsc_disk_bound": job.disk_bound,
        "name": job.name.removesuffix("_0"),
        "app_name": job.app,
        "command_line": f"\n{job.command_line}\n",
        "file_ref": [_reference(file) for file in job.inputs],
    }
    return element("workunit", record)


def _result(job, version):
    references = [
        {"file_name": job.output_name(each.open_name), "open_name": each.open_name}
        | {"copy_file": each.copy, "optional": each.optional}
        for each in job.outputs
    ]
    record = {
        "report_deadline": int(time.time() + job.deadline),
        "wu_name": job.name.removesuffix("_0"),
        "name": job.name,
        "file_ref": references,
        "platform": version.platform,
        "version_num": version.number,
        "plan_class": version.plan_class,
        "report_immediately": job.report_immediately,
    }
    return element("result", record)
