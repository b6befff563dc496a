"""`stoker plan`"""

import json

from tests.support.net import WIRE

REQUEST = WIRE / "21-sched-gpu-work-with-other_results.request.http"
BATCH = """
[[variant]]
name = "part"
command = ["true"]
vram = "6G"
gpu_type = "nvidia"
plan.hook = "rules.py:fit"

[[variant]]
name = "hopper"
command = ["true"]
min_capability = 9.0
"""


def test_each_version_gets_an_answer_from_a_batch_file_or_from_a_project(stoker):
    stoker.write("rules.py", "def fit(host, usage):\n    return {'cpus': 0.5 / host['cores']}")
    stoker("submit", stoker.write("sweep.toml", BATCH))
    stoker.write("rules.py", "import no_such_module\ndef fit(host, usage): pass")

    part, hopper = json.loads(stoker.run("plan", "match", REQUEST, "sweep", "--json").stdout)
    assert (part["plan_class"], part["usage"]["gpus"], part["usage"]["cpus"]) == ("nvidia__part", 0.3333, 0.25)
    assert hopper["usage"] is None
    assert hopper["reasons"] == ["needs compute capability 9.0 or later, but the NVIDIA GeForce RTX 4090 has 8.9"]
    assert "no: rules:fit failed: ModuleNotFoundError" in stoker("plan", "match", REQUEST, "sweep.toml", status=1)


def test_a_host_with_its_own_apps_is_judged_by_them_and_a_cut_request_is_refused(stoker):
    own = WIRE / "30-sched-anonymous-first-contact.request.http"
    batch = stoker.write("upper.toml", '[[variant]]\ncommand = ["true"]')
    assert "mine        anonymous  yes: 0.5 NVIDIA GPU and 0.2 CPU" in stoker("plan", "match", own, batch)
    cut = stoker.write("cut.xml", own.read_text()[:900])
    assert "it ends before </scheduler_request>" in stoker("plan", "match", cut, batch, status=2)


def test_classes_are_printed_as_tables_with_warnings_apart(stoker):
    tags = "<name>native_mt</name><max_threads>8</max_threads><user_id>1</user_id>"
    result = stoker.run(
        "plan", "import", stoker.write("s.xml", f"<plan_classes><plan_class>{tags}</plan_class></plan_classes>")
    )
    assert result.stdout == '[variant.plan]\nname = "native_mt"\nmax_threads = 8\n'
    assert "s.xml:1: <user_id> has no effect" in result.stderr and "holds `ati`" in result.stderr
    assert 'name = "cuda_fermi"' in stoker("plan", "list")
