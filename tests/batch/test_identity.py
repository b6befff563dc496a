"""What makes a job new, and what it is called."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker._batch.names import safe_name

COMMAND = '["sh", "t.sh", "{a}", "{b}"]'
GRID = "grid = { a = [1, 2], b = 'é' }"


def test_keys_are_part_of_the_stored_format(user):
    user.write("t.sh", "echo\n")
    user.write("data/x.txt", "x\n")
    reads = [
        user.batch(COMMAND, GRID),
        user.batch('["cat", "{file}"]', 'each_file = "data/*"'),
        user.lines("sh t.sh\nsh t.sh\n"),
        user.each(["b=é", "a=1"], "sh t.sh {a} {b}"),
    ]
    assert [key.hex() for read in reads for key in read.keys] == [
        "01eebe214851c36c99d5bc0c42228515",
        "cbb119d145e4325eba239d13c00b4f9c",
        "41c2ddfffe5419089785cd28f59dfd29",
        "588565ccc8d0230f297986ef09b9b669",
        "588565ccc8d0230f297986ef09b9b66932",
        "64013ba1884f6847daf327647970987a",
    ]


def test_needs_order_outputs_and_place_make_no_job_new(user, monkeypatch):
    user.write("t.sh")
    before = user.batch(COMMAND, GRID, 'files = ["."]')
    os.rename("../project", "../moved")
    monkeypatch.chdir("../moved")
    top = 'files = ["."]\nretries = 3\noutputs = ["r"]'
    after = user.batch(COMMAND, "grid = { b = 'é', a = [3, 2, 1] }", top, gpus="1", timeout="1h")
    assert after.keys[1:] == before.keys[::-1]


def test_command_parameters_and_files_make_a_job_new(user):
    user.write("t.sh")
    user.write("lib")
    reads = [user.batch(COMMAND, GRID), user.batch(COMMAND.replace("{a}", "-{a}"), GRID)]
    reads += [user.batch(COMMAND, GRID.replace("é", "e")), user.batch(COMMAND, GRID, 'files = ["lib"]')]
    for edited in ("lib", "t.sh"):
        user.write(edited, "edited")
        reads.append(user.batch(COMMAND, GRID, 'files = ["lib"]'))
    assert len({key for read in reads for key in read.keys}) == 12


@pytest.mark.parametrize(
    "read",
    [
        lambda user: user.lines("sh a.sh > out\nsh b.sh out\n"),
        lambda user: user.each(["x=a,b"], "sh {x}.sh out"),
        lambda user: user.each(["x=a.sh,b.sh"], "cat --config {x} out"),
        lambda user: user.each(["x=a,b"], ["sh", "-c", "sh {x}.sh > out"]),
        lambda user: user.batch('["cat", "{file}"]', 'each_file = "*.sh"'),
    ],
)
def test_edit_makes_only_the_jobs_of_that_file_new(user, read):
    user.write("a.sh")
    user.write("b.sh")
    before = read(user).keys
    user.write("out", "written by a job")
    assert read(user).keys == before
    user.write("a.sh", "edited")
    assert [old == new for old, new in zip(before, read(user).keys, strict=True)] == [False, True]


def test_line_given_twice_is_two_jobs_wherever_it_stands(user):
    first, second, other = user.lines("echo a\necho a\necho b\n").keys
    assert len({first, second, other}) == 3
    assert user.lines("# moved\necho b\necho a\n\necho a\n", cpus="2").keys == [other, first, second]


def test_value_given_twice_is_two_jobs(user):
    read = user.each(["x=1,1,1~2,a/b,a b"], "echo {x}")
    assert read.names[:2] == ["x=1", "x=1~2"]
    assert len(set(read.names)) == len(set(read.keys)) == 5


@settings(derandomize=True, deadline=None, database=None)
@given(st.sets(st.text("./-_ ~*$\n\0aé字") | st.text("aé字", min_size=60), min_size=2))
def test_names_are_distinct_and_safe(labels):
    names = {safe_name(label) for label in labels}
    assert len(names) == len(labels)
    for name in names:
        assert 0 < len(name.encode()) <= 120
        assert name[0] not in ".-"
        assert not set(name) & set("/ ~*$\n\0")
