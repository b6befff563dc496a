"""`stoker check`, as the authors of files meet it."""

import re
from pathlib import Path

import pytest

from stoker._check import check_path
from stoker._settings import read_app_config, read_cc_config, read_prefs
from tests.support.command import REPOSITORY

ECHO = '[[variant]]\ncommand = ["echo"]\n'
APP_CONFIG = """\
<app_config>
<app><name>café</name><max_concurrent>2</max_concurrent>
<gpu_versions><gpu_usage>0.5</gpu_usage><cpu_usage>1</cpu_usage></gpu_versions></app>
</app_config>
"""
APP_INFO = """\
<app_info>
<app><name>sieve</name></app>
<file_info><name>sieve.bin</name></file_info>
<app_version><app_name>sieve</app_name>
<file_ref><file_name>sieve.bin</file_name><main_program/></file_ref></app_version>
</app_info>
"""
INPUT = """\
<file_info><number>0</number></file_info>
<workunit>
<file_ref><file_number>0</file_number><open_name>in</open_name></file_ref>
<rsc_fpops_est>1e12</rsc_fpops_est><rsc_fpops_bound>1e14</rsc_fpops_bound>
</workunit>
"""
OUTPUT = """\
<file_info><name><OUTFILE_0/></name><max_nbytes>1e6</max_nbytes><url><UPLOAD_URL/></url></file_info>
<result><file_ref><file_name><OUTFILE_0/></file_name><open_name>out</open_name></file_ref></result>
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def check(name, content):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        [checked] = check_path(Path(name))
        return checked

    return check


def said(checked):
    return [f"{each.line} {'error' if each.error else 'warning'}: {each.text}" for each in checked.problems]


def assert_says(checked, *starts):
    assert [text[: len(start)] for text, start in zip(said(checked), starts, strict=True)] == list(starts)


def spec(*classes):
    return "<plan_classes>\n" + "".join(f"<plan_class>{each}</plan_class>\n" for each in classes) + "</plan_classes>"


GOOD = {
    "batch": f"# café\n{ECHO}vram = '6G'\n[variant.plan]\nmin_driver = 550.54\n",
    "plan_tables": '[variant.plan]\nname = "a"\nmax_threads = 4\n\n[variant.plan]\nname = "b"\n',
    "table": "Second try\n\nmodel;lr\ncafé;0,1\nlarge;1e-3\n",
    "commands": '# café\necho a,b > log\ncd /tmp && ./anything\nfor n in 1 2; do echo "$(echo "it\'s")"; done\n',
    "app_config": APP_CONFIG,
    "cc_config": "<!-- café -->\n<cc_config><options><ncpus>4</ncpus></options></cc_config>",
    "global_prefs": '<global_preferences><venue name="home"><end_hour>6</end_hour></venue></global_preferences>',
    "global_prefs_override": "<global_preferences><max_ncpus_pct>50</max_ncpus_pct></global_preferences>",
    "plan_class_spec": spec("<name>cuda</name><gpu_type>nvidia</gpu_type><cuda/><cpu_frac>0,1</cpu_frac>"),
    "input_template": INPUT,
    "output_template": OUTPUT,
    "job": "<job_desc><task><application>a</application><command_line>a && b</command_line></task></job_desc>",
    "account": "<account><master_url>http://a.example/</master_url><authenticator>k</authenticator></account>",
    "init_data": "<app_init_data><gpu_device_num>1</gpu_device_num></app_init_data>",
    "sched_reply": "<scheduler_reply><message>a <b> & c</message></scheduler_reply>",
}


@pytest.mark.parametrize("kind", GOOD)
@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r"), ("utf-16", "\r\n"), ("cp1252", "\r\n")]
)
def test_a_good_file_is_known_by_its_content_however_it_was_saved(check, kind, encoding, end):
    checked = check("my fïle", GOOD[kind].replace("\n", end).encode(encoding))
    assert (checked.kind, said(checked)) == (kind, [])


def test_settings_are_the_same_in_any_case_and_with_any_spaces(tmp_path):
    (path := tmp_path / "app_config.xml").write_text(APP_CONFIG)
    plain = read_app_config(path)
    shouted = re.sub(r"</?\w+>", lambda tag: tag[0].upper(), APP_CONFIG)
    path.write_text(shouted.replace("0.5", "\xa00,5 ").replace("<NAME>", "\xa0<NAME> "))
    assert read_app_config(path) == plain


def test_sizes_and_times_in_a_volunteers_files_may_have_units(tmp_path):
    tags = {"disk_max_used_gb": "512 MiB", "work_buf_min_days": "6h", "cpu_scheduling_period_minutes": "1,5 h"}
    body = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags.items())
    (tmp_path / "global_prefs_override.xml").write_text(f"<global_preferences>{body}</global_preferences>")
    assert [getattr(read_prefs(tmp_path, "").value, tag) for tag in tags] == [0.5, 0.25, 90]
    delayed = "<cc_config><options><start_delay>2m</start_delay></options></cc_config>"
    assert read_cc_config(tmp_path, delayed).value.start_delay == 120


def test_every_problem_of_a_batch_and_of_its_table_is_found_at_once(check):
    Path("p.csv").write_text("lr,seed\n1\n1,2\n1,2,3\n")
    batch = """\
retries = "some"
name = big one
[[variant]]
comand = ["absent-program", "{lr}", "{seed}"]
vram = "lots"
[[variant]]
command = ["echo"]
api = "cuda"
gpu_type = "amd"
quorum = 2
[jobs]
table = "p.csv"
"""
    assert_says(
        check("b.toml", batch),
        "1 error: retries: `some` will not do, so the batch is refused. Write a whole number",
        "2 error: this is not valid TOML (Invalid value): `name = big one`, so the batch is refused. Text goes in",
        "4 error: unknown key `comand`, so the batch is refused. Did you mean `command`?",
        "4 warning: command: there is no program `absent-program` in PATH, so its jobs cannot start",
        "5 error: vram: `lots` will not do",
        "6 error: variant `gpu`: it has needs of amd and nvidia cards at once, so no host can meet it",
        "10 error: unknown key `quorum`, so the batch is refused. Move it to the top",
        "2 error: the header has 2 columns, but this row 1",
        "4 error: the header has 2 columns, but this row 3",
    )


@pytest.mark.parametrize(
    ("name", "content", "starts"),
    [
        (
            "b.toml",
            '[[variant]]\ncommand = ["echo", "{a}", "{b}"]',
            ["2 error: command: unknown placeholder {a}", "2 error: command: unknown placeholder {b}"],
        ),
        ("b.toml", f"{ECHO}vrma = 6 GiB\nmem = 6", ["3 error: this is not valid TOML", "4 error: mem: `6` will not"]),
        ("b.toml", '[[variant]]\ncommand = ["echo"\n\ngpus = 1', ["2 error: this is not valid TOML (Unclosed array)"]),
        ("b.toml", '[[variant]]\ncommand = ["echo", "{a}"]\n[jobs]\ngrid.a = 1..3', ["4 error: this is not valid"]),
        (
            "b.toml",
            '[[variant]]\ncommand = "app"\nplatform = "windows_x86_64"',
            ["2 warning: command: with a platform"],
        ),
        ("b.toml", '[[variant]]\ncommand = "b.toml"\nplatform = "windows_x86_64"', ["2 error: a native app must name"]),
        ("b.toml", f"{ECHO}[variant.plan]\nmin_driver = 550\nmax_driver = 470", ["3 error: plan: min_driver is above"]),
        ("b.toml", f"{ECHO}vram = '6T'", ["1 warning: variant `gpu` asks for an amount of GPU memory beyond any"]),
        (
            "b.toml",
            f"{ECHO}min_driver = 550",
            ["3 error: unknown key `min_driver`, so the batch is refused. Move it under [variant.plan]"],
        ),
        ("b.toml", f"{ECHO}gpu_type = 'A100'", ["1 warning: variant `gpu` is for `a100` cards, so only hosts that"]),
        (
            "b.toml",
            f"{ECHO}ram = '4G'",
            ["3 error: unknown key `ram`, so the batch is refused. Did you mean `mem`?"],
        ),
        (
            "b.toml",
            'outputs = "a, b"\n[[variant]]\ncommand = ["echo", ">", "a"]',
            ["1 warning: outputs: `a, b` is one name", "3 warning: command: no shell reads it, so the program gets"],
        ),
        (
            "jobs.txt",
            "echo a &\necho \\&\necho a # b &\n$ echo a\necho\u200b a",
            ["1 warning: the line ends in &", "4 warning: `$` is a shell's prompt", "5 warning: U+200B does not show"],
        ),
        (
            "app_config.xml",
            "<app_config><app><name>a\n<max_concurrent>2</max_concurrent></name></app></app_config>",
            ["2 error: <max_concurrent> stands inside <name>"],
        ),
        (
            "cc_config.xml",
            "<cc_config><options><device_name></device_name>\n<ncpus> </ncpus></options></cc_config>",
            ["2 warning: <ncpus> is empty, so it has no effect"],
        ),
        (
            "cc_config.xml",
            "<cc_config><options>\n# <ncpus>2</ncpus>\n<start_delay>1,500 s</start_delay>\n"
            "<exclude_gpu><url>http://a.example/</url><type>nvida</type></exclude_gpu></options></cc_config>",
            [
                "2 warning: `#` is no comment here, so tags after it count",
                "3 error: <start_delay> holds `1,500 s`, which cannot be used. Write 1500 s or 1.500 s",
                "4 warning: only a declared <coproc> can be of the type `nvida`",
            ],
        ),
        (
            "spec.xml",
            spec(
                "<name>a</name><min_cuda_version>12.4</min_cuda_version>",
                "<name>b</name><min_nvidia_compcap>86</min_nvidia_compcap>",
                "<name>c</name><gpu_type>nvidia</gpu_type><min_driver_version>550</min_driver_version>",
            ),
            [
                "2 error: <min_cuda_version>: `12.4` will not do, so the file is refused. Write this version as one"
                " number, 12040",
                "3 warning: plan class `b` asks for a compute capability below any that exists",
                "4 warning: plan class `c` asks for a driver below any that exists",
            ],
        ),
        ("p.toml", "[variant.plan]\n[variant.plan]\nmin_drver = 550", ["3 error: unknown key `min_drver`"]),
        ("p.csv", "model,lr\na,0,5\nb,0,6\n", ["2 error: the header has 2", "3 error: the header has 2"]),
        (
            "jobs.txt",
            "cd work\necho 'open\nabsent-program 1\nabsent-program 2\necho \u201ca b\u201d\nsh absent.sh",
            [
                "1 warning: `cd work` has no effect on the other lines",
                "2 error: the shell cannot read this line",
                "3 warning: there is no program `absent-program`",
                "5 warning: U+201C is typographic",
                "6 warning: there is no file `absent.sh`",
            ],
        ),
        (
            "app_config.xml",
            APP_CONFIG.replace("max_concurrent", "max_concurent").replace("<cpu_usage>1</cpu_usage>", ""),
            [
                "2 warning: <max_concurent> is not known in <app>, so it has no effect. Did you mean <max_concurrent>?",
                "3 warning: <gpu_versions> of `café` has no <cpu_usage>",
            ],
        ),
        (
            "app_config.xml",
            APP_CONFIG.replace("</max_concurrent>", "</maxconcurrent>").replace("</app>", "<colour>1</colour></app>"),
            ["2 error: <max_concurrent> of line 2 is closed as </maxconcurrent>", "3 warning: <colour> is not known"],
        ),
        (
            "cc_config.xml",
            '<cc_config>\n<ncpus>4</ncpus>\n<options><ncpus value="4"/></options></cc_config>',
            ["2 warning: <ncpus> is not known in <cc_config>", "3 warning: <ncpus> takes no attributes"],
        ),
        ("app_info.xml", APP_INFO, ["3 warning: `sieve.bin` is not in"]),
        (
            "app_info.xml",
            APP_INFO.replace("_name>sieve", "_name>seive"),
            ["2 warning", "3 warning", "4 error: no <app> is named `seive`", "5 error: no <file_info> is named"],
        ),
        (
            "spec.xml",
            spec(
                "<name>a</name><gpu_type>amd</gpu_type><cuda/>",
                "<name>b</name><min_ncpus>many</min_ncpus><max_thread>2</max_thread>",
                "<name>c</name><gpu_type>nvidai</gpu_type>",
                "<name>d</name><min_nvidia_compcap>800</min_nvidia_compcap><max_nvidia_compcap>700</max_nvidia_compcap>",
            ),
            [
                "2 error: plan class `a`: it has needs of amd and nvidia cards at once, so no host can meet it",
                "3 error: <min_ncpus>: `many` will not do",
                "3 warning: <max_thread> has no effect: it is unknown; did you mean <max_threads>?",
                "4 warning: plan class `c` is for `nvidai` cards",
                "5 error: <plan_class>: min_capability is above max_capability, so no host would get it",
            ],
        ),
        (
            "in",
            INPUT.replace("<file_number>0", "<file_number>1").replace("1e14", "1e11"),
            ["3 error: this <file_ref> is for file 1", "4 error: <rsc_fpops_bound> is below <rsc_fpops_est>"],
        ),
        ("out", OUTPUT.replace("<file_name><OUTFILE_0", "<file_name><OUTFILE_1"), ["2 error: no <file_info> is named"]),
        (
            "job.xml",
            "<job_desc>\n<task><aplication>a</aplication></task></job_desc>",
            ["2 error: <task> has no", "2 w"],
        ),
        (
            "init_data.xml",
            "<app_init_data>\n<ncpus>two</ncpus>\n<gpu_usage>half</gpu_usage></app_init_data>",
            ["2 error: <ncpus> holds `two`", "3 error: <gpu_usage> holds `half`"],
        ),
        ("page.xml", "<html><p>Not found</p></html>", ["1 error: this is none of the BOINC files"]),
        ("sheet.xlsx", b"PK\3\4\0\0", ["1 error: this is not a text file"]),
    ],
)
def test_each_problem_has_its_line_and_its_class(check, name, content, starts):
    assert_says(check(name, content), *starts)


@pytest.mark.parametrize(
    ("rest", "mend"),
    [
        ("[jobs]\ngrid = {\n  lr = [1,2],\n}", "A table in { } must end on its line"),
        ('name = "open\n', "Close the quotes on this line"),
        ('name = "C:\\data"', "Write / between folders"),
    ],
)
def test_the_mend_for_a_syntax_error_fits_it(check, rest, mend):
    [problem] = check("b.toml", ECHO + rest).problems
    assert mend in problem.text


@pytest.mark.parametrize("comment", ["déjà".encode("latin-1"), "設定。".encode("shift-jis")])
def test_a_comment_in_another_encoding_changes_no_setting(tmp_path, comment):
    (path := tmp_path / "app_config.xml").write_bytes(b"<!-- %s -->%s" % (comment, APP_CONFIG.encode()))
    reading = read_app_config(path)
    assert ([app.name for app in reading.value.apps], reading.problems) == (["café"], ())


def test_a_list_is_not_run(check):
    assert said(check("jobs.txt", 'echo "$(touch ran)" > written\n')) == []
    assert [path.name for path in Path().iterdir()] == ["jobs.txt"]


def test_a_clients_directory(stoker):
    stoker.write("d/client.db")
    stoker.write("d/cc_config.xml.txt", GOOD["cc_config"])
    stoker.write("d/app_config.xml", APP_CONFIG)
    stoker.write("d/projects/a.example/app_config.xml", APP_CONFIG)
    stoker.write("d/projects/a.example/app_info.xml", APP_INFO)
    stoker.write("d/projects/a.example/sieve.bin")
    stoker.write("d/projects/a.example/data.xml", "<unclosed>")
    before = {path: path.stat().st_mtime_ns for path in stoker.folder.rglob("*")}
    places = [line.partition(", so ")[0] for line in stoker("check", "d").splitlines()]
    assert places == [
        "d/app_config.xml:1: warning: a client does not look for this file here",
        "d/cc_config.xml.txt:1: warning: a client does not look for a file of this name",
        "d/projects/a.example/app_config.xml:2: warning: app_info.xml has no app `café`",
        "Checked 4 files: 3 warnings.",
    ]
    assert before == {path: path.stat().st_mtime_ns for path in stoker.folder.rglob("*")}


def test_a_projects_folder(stoker):
    stoker.write("p/sweep.toml", ECHO)
    stoker.write("p/other-tool.toml", '[build]\ncommand = "make"')
    stoker.write("p/out.xml", OUTPUT)
    stoker.write("p/templates/sieve_in", INPUT)
    stoker.write("p/data.csv", "1,2\n3")
    report = stoker.json("check", "p")
    assert [each["kind"] for each in report["files"]] == ["output_template", "batch", "input_template"]


def test_exit_status_and_json(stoker):
    good, bad = stoker.write("good.toml", ECHO), stoker.write("bad.toml", f'{ECHO}cpus = "\\u001b[2J\\n"')
    report = stoker.json("check", good, bad, status=1)
    assert report["files"] == [{"file": good, "kind": "batch"}, {"file": bad, "kind": "batch"}]
    assert [(each["file"], each["line"], each["level"]) for each in report["problems"]] == [(bad, 3, "error")]
    assert (report["errors"], report["warnings"]) == (1, 0)
    output = stoker("check", bad, status=1)
    assert "\x1b" not in output and len(output.splitlines()) == 2
    assert "did you mean `good.toml`?" in stoker("check", "god.toml", status=2)
    stoker("check", status=2)


def test_the_files_that_come_with_stoker_are_clean():
    folders = [*REPOSITORY.glob("examples/*/"), *REPOSITORY.glob("benchmarks/scheduling/scenarios/*/")]
    checked = [each for folder in folders for each in check_path(folder)]
    assert len(checked) > 40 and [problem for each in checked for problem in each.problems] == []
