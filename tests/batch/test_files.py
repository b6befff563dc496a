import glob
import hashlib
import os
from pathlib import Path

import pytest

CAT = '["cat", "{file}"]'


def test_files_folders_patterns_and_scripts_go_with_every_job(user):
    for name in ("run.sh", "a b.txt", "é.txt", "lib/x.py", "lib/.hidden", "lib/__pycache__/x.pyc", "../up/y", "../c"):
        user.write(name)
    os.symlink("../../up", "lib/link")
    os.symlink(".", "lib/loop")
    read = user.batch('["sh", "run.sh", "../c"]', top='files = ["lib", "*.txt", "../c"]')
    assert read.files == ["a b.txt", "c", "lib/link/y", "lib/x.py", "run.sh", "é.txt"]
    assert read.batch.programs[0].command == ("sh", "run.sh", "./c")
    assert read.warnings == ()


@pytest.mark.parametrize("pattern", [".", "*", "**/*"])
def test_whole_folder_leaves_out_the_batch_file_its_table_and_state(user, pattern):
    for name in ("x.py", "state/project.lock", "state/outputs/1/r", "__pycache__/x.pyc"):
        user.write(name)
    user.write("p.csv", "a\n1\n")
    assert user.batch('["echo", "{a}"]', 'table = "p.csv"', f'files = ["{pattern}"]').files == ["x.py"]


def test_table_that_is_named_goes_along(user):
    user.write("p.csv", "a\n1\n")
    assert user.batch('["echo", "{a}"]', 'table = "p.csv"', 'files = ["p.csv"]').files == ["p.csv"]


def test_interpreter_is_run_where_it_lies(user):
    python = user.write(".venv/bin/python", executable=True)
    user.write("t.py")
    read = user.batch('[".venv/bin/python", "t.py"]')
    assert (read.batch.programs[0].command, read.files) == ((str(python.absolute()), "t.py"), ["t.py"])


def test_input_that_is_not_listed_gets_a_warning(user):
    user.write("in.csv")
    user.write("out.csv")
    read = user.batch('["cp", "in.csv", "out.csv"]', top='outputs = ["out.csv"]')
    assert read.warnings == (
        "b.toml:3: command: `in.csv` is not in files, so no job will find it. If a job reads it, list it there",
    )


def test_each_file(user):
    for name in ("data/b.tar.gz", "data/a.npy", "data/folder/c.npy"):
        user.write(name, name)
    read = user.batch(CAT, 'each_file = "./data/*"')
    assert read.names == ["a.npy", "b.tar.gz"]
    assert read.parameters == [{"file": "data/a.npy", "stem": "a"}, {"file": "data/b.tar.gz", "stem": "b.tar"}]


@pytest.mark.parametrize(
    "pattern", ["*.a", "./*.a", "d/*", "d/.*", "**/*.a", "d/**", "*/*", "*/x.a", "d/**/?.[ab]", "**/**/*.a", "d//*"]
)
def test_each_file_finds_what_glob_finds(user, pattern):
    for name in ("x.a", "d/x.a", "d/.h.a", "d/e/y.b", "d/e/f.a/z.a", ".hidden/x.a", "../up/u.a"):
        user.write(name)
    for name, target in {"d/up": "../../up", "d/l.a": "x.a", "d/broken.a": "absent", "d/loop.a": "loop.a"}.items():
        os.symlink(target, name)
    read = user.batch(CAT, f'each_file = "{pattern}"')
    found = sorted(filter(os.path.isfile, set(glob.glob(pattern, recursive=True))))
    assert [job["file"] for job in read.parameters] == list(map(os.path.normpath, found))


@pytest.mark.parametrize("size", [0, 1, 32 << 10, (32 << 10) + 1])
def test_a_jobs_file_of_any_size_is_hashed_whole(user, size):
    user.write("x.npy", content := os.urandom(size))
    [job] = user.batch(CAT, 'each_file = "*.npy"').jobs
    assert (job.work.file.digest, job.work.file.size) == (hashlib.sha256(content).hexdigest(), size)


@pytest.mark.parametrize("start", ["data", "../data", "{absolute}/data"])
def test_namesakes_in_two_folders_stay_apart(user, tmp_path, start):
    start = start.format(absolute=tmp_path)
    user.write(f"{start}/b/x.npy", "b")
    [alone] = user.batch(CAT, f'each_file = "{start}/*/x.npy"').jobs
    user.write(f"{start}/a/x.npy", "a")
    read = user.batch(CAT, f'each_file = "{start}/*/x.npy"')
    assert [Path(job.work.file.source).read_text() for job in read.jobs] == ["a", "b"]
    assert [job.work.file.name for job in read.jobs] == [job["file"] for job in read.parameters]
    assert [name[:7] for name in read.names] == ["a_x.npy", "b_x.npy"]
    assert read.jobs[1] == alone


def test_outputs_of_an_earlier_run_are_not_inputs(user):
    for name in ("a.json", "state/project.lock", "state/outputs/0/1/result.json"):
        user.write(name)
    assert user.batch(CAT, 'each_file = "**/*.json"').names == ["a.json"]


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"top": 'files = ["y.py"]'}, "did you mean `x.py`?"),
        ({"top": 'files = [""]'}, "b.toml:1: files: `` is not a file"),
        ({"top": 'files = ["{a}.py"]'}, "b.toml:1: files: `{a}.py` holds a placeholder"),
        ({"top": 'files = ["x.py", "../up/x.py"]'}, "would both be `x.py` in the job's folder"),
        ({"top": 'files = ["x.py"]', "jobs": 'each_file = "../up/*"'}, "would both be `x.py` in the job's folder"),
        ({"jobs": 'each_file = "../up"'}, "For the files in that folder, write ../up/*"),
        ({"jobs": 'each_file = "*.npy"'}, "b.toml:5: each_file: no file matches `*.npy`"),
        ({"command": '["sh", "-c", "python3 ../up/x.py"]'}, "a job cannot reach `../up/x.py` from its folder"),
    ],
)
def test_refusal(user, batch, message):
    user.write("x.py")
    user.write("../up/x.py")
    assert message in user.refusal(user.batch, **batch)


def test_name_that_is_not_utf8(user):
    user.write(os.fsdecode(b"caf\xe9.npy"))
    assert "is not valid UTF-8. Rename" in user.refusal(user.batch, CAT, 'each_file = "*.npy"')
