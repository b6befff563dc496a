"""What real projects and their apps do, and the probe app's usual jobs do not."""

import hashlib
import time

from tests.doubles.project import File, Output, edited
from tests.doubles.project.markup import fields
from tests.support.command import eventually

FINISH = "echo 0 > boinc_finish_called"


def script(text):
    return f"#!/bin/sh\n{text}\n{FINISH}\n".encode()


def described(project, name, content):
    project.files[name] = File(name, content)
    md5 = hashlib.md5(content).hexdigest()
    return {"name": name, "url": f"{project.url}download0/{name}", "md5_cksum": md5, "nbytes": len(content)}


def send_errand(project, name, file, *, upload):
    """As the stock server's put_file and get_file tools word it."""
    reference = {"file_ref": {"file_name": file["name"]}}
    project.sent[name] = None
    project.send_once(
        app={"name": "file_xfer"},
        app_version={"app_name": "file_xfer", "version_num": 0},
        file_info=file,
        workunit={"name": name, "app_name": "file_xfer"} | ({} if upload else reference),
        result={"wu_name": name, "name": name, "report_deadline": time.time() + 9999} | (reference if upload else {}),
    )


def test_a_script_gets_its_odd_arguments_and_names_and_may_have_no_outputs(volunteer, project):
    project.add_version(program=script('for word in "$@"; do echo "[$word]"; done >&2; cat "my input" >&2'))
    line = "--if 'a<b && c>d'\n\"two  words\" &lt;x&gt; <tag> 100%"
    data = File("set 1+2.txt", b"the data\n", "my input", copy=True)
    project.add_job(line, fast_exit=False, inputs=[data], outputs=[])
    volunteer.start(project)
    (report,) = project.wait_for_successes()
    assert "[--if]\n[a<b && c>d]\n[two  words]\n[<x>]\n[<tag>]\n[100%]\nthe data\n" in report.stderr


def test_an_output_comes_back_as_the_input_of_the_next_job(volunteer, project):
    project.add_version(program=script("cat in > out 2>/dev/null; echo step >> out"))
    first = project.add_job(outputs=[Output(copy=True)])
    data = File(f"{first}_out", b"step\n", "in", copy=True)
    project.jobs_per_reply = 1
    project.damage("upload", lambda answer: project.add_job(inputs=[data], outputs=[Output(copy=True)]) and answer)
    volunteer.start(project)
    project.wait_for_successes([first])
    volunteer.update(project)
    assert project.output(project.wait_for_successes()[1].name) == b"step\nstep\n"


def test_a_mirror_or_a_feed_that_cannot_be_used_costs_nothing_else(volunteer, project):
    project.add_version()
    name = project.add_job("--seconds 0 --input in", inputs=[File("data", b"abc", "in", mirrors=2)])
    project.reply_fields["rss_feeds"] = {"rss_feed": [{"url": "notices.php"}, {"url": ""}]}
    project.damage("scheduler", edited(f"{project.url}download0/data", "ftp://127.0.0.1/data"))
    volunteer.start(project)
    project.wait_for_successes()
    assert project.output(name).endswith(b"abc")


def test_a_sticky_file_is_fetched_ahead_of_its_jobs_and_may_be_renewed_while_none_needs_it(volunteer, project):
    project.add_version()
    project.send_once(fields(file_info=described(project, "table", b"old") | {"sticky": True}))
    volunteer.start(project)
    path = volunteer.project_dir(project) / "table"
    eventually(lambda: path.exists() and path.read_bytes() == b"old")
    name = project.add_job("--seconds 0 --input in", inputs=[File("table", b"newer", "in", sticky=True)])
    volunteer.update(project)
    project.wait_for_successes()
    assert project.output(name).endswith(b"newer")


def test_a_project_puts_a_file_here_and_asks_for_it_and_for_one_that_is_not_here(volunteer, project):
    send_errand(project, "download_table", described(project, "table", b"kept") | {"sticky": True}, upload=False)
    volunteer.start(project)
    project.wait_for_successes(["download_table"])
    for name in ("table", "other"):
        file = {"name": name, "max_nbytes": 99, "url": f"{project.url}file_upload_handler"}
        file["xml_signature"] = "\n" + project.upload_certificate(name, 99)
        send_errand(project, f"upload_{name}", file, upload=True)
    volunteer.update(project)
    assert [report.exit_status for report in project.wait_for_reports(["upload_table", "upload_other"])] == [0, -187]
    assert project.uploads == {"table": b"kept"}


def test_an_input_that_reuses_a_name_which_is_still_needed_costs_only_its_own_task(volunteer, project):
    project.add_version()
    first = project.add_job("--until go --input in", inputs=[File("data", b"first", "in")])
    volunteer.start(project)
    volunteer.probe.wait("start")
    clashing, other = project.add_job(inputs=[File("data", b"second", "in")]), project.add_job()
    volunteer.update(project)
    assert "data is known already, with other contents" in project.wait_for_reports([clashing])[0].stderr
    volunteer.probe.release()
    project.wait_for_successes([first, other])
    assert project.output(first).endswith(b"first")
