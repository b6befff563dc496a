"""What a batch file says for a project, and the release that it becomes."""

from pathlib import Path

import pytest

from stoker._batch.batch_file import from_file
from stoker._model.errors import InputError
from stoker._model.release import Policy, Tolerance
from stoker._release.building import blob_of, build
from stoker._release.launched import PLATFORMS

PLAIN = '[[variant]]\ncommand = ["echo", "{n}"]\n'
NATIVE = '[[variant]]\nplatform = "windows_x86_64"\ncommand = ["win/app.exe", "--n", "{n}"]\n'
JUDGE = "from math import isclose as close\ndef same(a, b):\n    return True\nraise SystemExit\n"


@pytest.fixture
def read(me):
    me.write("judge.py", JUDGE)
    me.write("win/app.exe", b"MZ\0API_VERSION_7.24.1\0")
    me.write("win/blas.dll", b"MZ")

    def read(text, served=True, **flags):
        return from_file(Path(me.write("b.toml", f"{text}\n[jobs]\ngrid.n = [1, 2]\n")), flags, served=served)

    return read


def test_every_key_of_the_policy_is_read_in_any_spelling(read):
    top = """Quorum = 2\nadaptive = true\nDEADLINE = "2 days"\nestimate = "1h30m"\npriority = -5\nretries = 0
disk = "2G"\noutput-size = "5 MB"\ntolerance = { Relative = 1e-6, absolute = 0.5 }\n"""
    assert build(read(top + PLAIN)).release.policy == Policy(
        quorum=2,
        adaptive=True,
        compare=Tolerance(1e-6, 0.5),
        retries=0,
        deadline_s=172800,
        estimate_s=5400,
        priority=-5,
        disk_bytes=2 << 30,
        output_bytes=5 << 20,
    )
    assert build(read("tolerance = 1e-3\n" + PLAIN)).release.policy.compare == Tolerance(relative=1e-3)
    assert build(read(PLAIN)).release.policy == Policy()


def test_functions_are_found_without_being_run_and_go_to_no_host(read):
    built = build(read(f'check = "judge.py:same"\non_accept = "judge:close"\n{PLAIN}plan.hook = "judge.py:same"'))
    policy, source = built.release.policy, blob_of(JUDGE.encode())
    assert (policy.check.name, policy.on_accept.name, policy.check.source) == ("judge:same", "judge:close", source)
    assert built.release.versions[0].plan_class.hook == policy.check
    assert source not in built.files and not built.warnings
    [warning] = read(f'files = ["*.py"]\ncheck = "judge.py:same"\n{PLAIN}').warnings
    assert warning.startswith("b.toml:1: files: `judge.py` goes to every host")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("qourum = 2\n" + PLAIN, "b.toml:1: unknown key `qourum`; did you mean `quorum`?"),
        (PLAIN + "quorum = 2", "b.toml:3: unknown key `quorum`; move it to the top"),
        ("quorum = 0\n" + PLAIN, "b.toml:1: quorum: `0` will not do"),
        ("deadline = 0\n" + PLAIN, "b.toml:1: deadline: `0` will not do"),
        ("tolerance = nan\n" + PLAIN, "b.toml:1: tolerance: `nan` will not do"),
        ("tolerance.relativ = 1\n" + PLAIN, "b.toml:1: unknown key `relativ`; did you mean `relative`?"),
        ('tolerance = 1\ncompare = "judge.py:same"\n' + PLAIN, "b.toml:1: tolerance: `compare` also says"),
        ('check = "judge.py"\n' + PLAIN, 'as in "judge.py:compare"'),
        ('check = "judge.py:sane"\n' + PLAIN, "judge.py has no function `sane`; did you mean `same`?"),
        ('check = "jugde.py:same"\n' + PLAIN, "did you mean `judge.py`?"),
        (PLAIN + "device_argument = true", "b.toml:3: device_argument: only a native BOINC app has it"),
        (NATIVE.replace("app.exe", "ap.exe"), "b.toml:3: command: with a platform, the program is sent"),
        (NATIVE + 'api_version = "new"', "b.toml:4: api_version: `new` will not do"),
        (NATIVE, "b.toml:3: a native app must name its output files"),
        ('outputs = ["*.txt"]\n' + NATIVE, "Write out `*.txt`"),
        (2 * f'{PLAIN}plan_class = "mt"\n', "cpu-1 and cpu-2 would both be plan class `mt`"),
        (PLAIN + 'gpu_type = "amd"\nplan_class = "cuda"', "gpu_type is amd, but its plan class says nvidia"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_its_mend(read, text, words):
    with pytest.raises(InputError) as caught:
        build(read(text))
    assert words in str(caught.value)


def test_a_job_has_one_key_in_a_run_and_in_a_project_whatever_the_policy(read):
    def keys(text, served):
        return [job.key for job in build(read(text, served)).jobs]

    policy = 'quorum = 3\ncheck = "judge.py:same"\n'
    assert keys(PLAIN, False) == keys(f'{policy}{PLAIN}plan_class = "sse3"', True)
    mixed = f'outputs = ["out"]\n{PLAIN}{NATIVE}'
    before = keys(mixed, True)
    assert keys(mixed, False) == before
    Path("win/app.exe").write_bytes(b"MZ, mended")
    assert not set(keys(mixed, True)) & set(before)


def test_a_run_says_once_what_it_ignores_and_needs_none_of_it(read):
    plan = read(f'quorum = 2\ndeadline = "1d"\ncheck = "absent.py:f"\n{PLAIN}plan_class = "mt"', served=False)
    assert plan.warnings == ("b.toml: only a project acts on `quorum`, `check` and `plan_class`; a run does not",)
    assert read('deadline = "1d"\n' + PLAIN, served=False).warnings == ()


def test_native_variants_are_served_and_plain_ones_are_run(read):
    with pytest.raises(InputError, match=r"b\.toml:2: platform: .* Use `stoker submit`"):
        read(NATIVE, served=False)
    here, served = read(PLAIN + NATIVE, served=False), read(PLAIN + NATIVE)
    assert [program.command[0] for plan in (here, served) for program in plan.programs] == ["echo", "win/app.exe"]
    assert "`stoker run` skips each variant with a platform" in here.warnings[0]
    assert served.warnings[0].startswith("b.toml:2: command: it is for `stoker run` only")


def test_a_native_app_is_served_with_its_own_files_and_the_api_version_in_its_program(read):
    built = build(read(f'files = ["judge.py"]\noutputs = ["out{{n}}"]\n{NATIVE}files = ["win/*.dll"]'))
    [version] = built.release.versions
    assert (built.release.launched, built.release.outputs, built.warnings) == (False, ("out{n}",), [])
    assert (version.platform, version.api_version, version.arguments) == ("windows_x86_64", "7.24.1", ("--n", "{n}"))
    files = {file.name: (file.main, file.copy) for file in version.files}
    assert files == {"app.exe": (True, False), "blas.dll": (False, True), "judge.py": (False, True)}


@pytest.mark.parametrize(
    ("stated", "served", "warns"),
    [("", None, True), ("api_version = 7.10", "7.10.0", False), ("device_argument = true", "7.4.0", True)],
)
def test_an_api_version_that_cannot_be_detected_is_stated_or_warned_of(read, stated, served, warns):
    Path("win/app.exe").write_bytes(b"MZ, packed")
    built = build(read(f"outputs = []\n{NATIVE}{stated}"))
    assert built.release.versions[0].api_version == served
    assert ["State it, as in api_version" in warning for warning in built.warnings] == [True] * warns


def test_gpu_flags_spare_the_cpu_variant_beside_one_that_uses_a_gpu_by_its_plan_class(read):
    versions = build(read(f'{PLAIN}plan_class = "CUDA"\n{PLAIN}', vram=6 << 30)).release.versions
    assert {(each.variant, each.plan_class.vram_bytes) for each in versions} == {("gpu", 6 << 30), ("cpu", 0)}


def test_keys_without_effect_and_odd_platforms_get_a_warning(read):
    warnings = read("tolerance = 1e-6\n" + NATIVE.replace("windows_x86_64", "windows_x86-64")).warnings
    assert (
        warnings[0]
        == "b.toml:1: tolerance: it has no effect while quorum is 1, since no job runs twice. Add quorum = 2"
    )
    assert warnings[1].endswith("did you mean `windows_x86_64`?")


def test_a_program_that_only_hosts_have_is_served_on_each_platform_and_vendor(read):
    text = '[[variant]]\ncommand = ["only-on-hosts", "{n}"]\ngpus = 0.5\ntimeout = "1h"'
    built = build(read(text))
    served = {(each.platform, each.plan_class.gpu_type, each.plan_class.gpus) for each in built.release.versions}
    assert served >= {(platform, vendor, 0.5) for platform in PLATFORMS for vendor in ("nvidia", "amd", "intel")}
    assert {version.time_limit_s for version in built.release.versions} == {3600}
    assert not built.warnings and build(read(text)).release == built.release
