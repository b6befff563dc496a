import io
from pathlib import Path

import pytest

from stoker._batch.batch_file import from_file
from stoker._batch.commands import from_lines

LIST = "# a comment\n\necho 'café'  > a\n  echo one \\\n two\necho \\\\\n"


@pytest.mark.parametrize(
    "saved",
    [LIST, LIST.encode("utf-16"), LIST.encode("cp1252"), LIST.replace("\n", " \r\n"), LIST.replace(" ", "\xa0")],
)
def test_list_however_it_was_saved(user, saved):
    read = user.lines(saved)
    assert {job.name: job.work.line for job in read.jobs} == {
        "line-3": "echo 'café'  > a",
        "line-4": "echo one \\\n two",
        "line-6": "echo \\\\",
    }
    assert (read.batch.name, read.batch.cwd, read.warnings) == ("list", str(Path.cwd()), ())


def test_no_break_space_in_quotes_is_kept(user):
    assert user.lines("echo\xa0'a\xa0b'").jobs[0].work.line == "echo 'a\xa0b'"


def test_narrow_space_is_kept_only_in_a_time_of_day(user):
    assert user.lines("cat\u202fat\\ 9.00\u202fAM.png").jobs[0].work.line == "cat at\\ 9.00\u202fAM.png"


def test_standard_input(user, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"true\n")))
    plan = from_lines(Path("-"), {})
    assert (plan.name, [draft.line for draft in plan.drafts]) == ("stdin", ["true"])


@pytest.mark.parametrize("line", ["cd data", "export A=1", "A=1"])
def test_line_that_seems_to_set_up_the_others(user, line):
    [warning] = user.lines(f"cd data && ls\nA=1 ls\n{line}\nls\n").warnings
    assert warning.startswith(f"list.txt:3: `{line}` has no effect on the other lines")


def test_bad_lists(user):
    assert "list.txt: there are no commands in it" in user.refusal(user.lines, "# none\n")
    assert "list.txt:2: the command ends in a backslash" in user.refusal(user.lines, "true\necho \\\n")
    assert "list.txt:1: the command is 128 KiB or longer" in user.refusal(user.lines, "echo " + "é" * 70_000)
    assert "did you mean `list.txt`?" in user.refusal(from_lines, Path("lst.txt"), {})
    assert "this is a folder" in user.refusal(from_lines, Path("."), {})


def test_file_of_the_other_form(user):
    assert "leave out --from" in user.refusal(from_lines, user.write("b.toml", "name = 'a'"), {})
    assert "write --from before the file" in user.refusal(from_file, user.write("list.txt", "echo a"), {})


@pytest.mark.parametrize(
    ("listed", "values"),
    [
        ("007,1e-3,a b,../c,k=v", ["007", "1e-3", "a b", "../c", "k=v"]),
        ("64\\,64,8", ["64,64", "8"]),
        ("1..3,7", ["1", "2", "3", "7"]),
        ("08..10", ["08", "09", "10"]),
        ("1..-1", ["1", "0", "-1"]),
        ("0..25..10", ["0", "10", "20"]),
    ],
)
def test_values_of_each(user, listed, values):
    assert user.each([f"x={listed}"], "echo {x}").parameters == [{"x": value} for value in values]


@pytest.mark.parametrize(
    ("each", "command", "message"),
    [
        (["x"], "echo", "--each x: write a name and its values"),
        (["x="], "echo", "`x` has no values"),
        (["x=1,"], "echo", "one of the values is empty"),
        (["{x}=1"], "echo", "`{x}` cannot be the name of a parameter"),
        (["x=1e-3..1e-1"], "echo", "is not a range of whole numbers"),
        (["x=1..5..0"], "echo", "the step of `1..5..0` is 0"),
        (["x=1", "x=2"], "echo", "the parameter `x` is given twice"),
        (["x=1..3000", "y=1..3000"], "echo", "that makes 9,000,000 jobs, and a batch holds up to 5,000,000"),
        (["x=caf\udce9"], "echo {x}", "is not valid UTF-8"),
        ([], "echo caf\udce9", "is not valid UTF-8"),
        ([], "awk {print}", "the jobs have no parameters. For the text itself, write {{print}}"),
        ([], "A=1 echo", "To set a variable, start the command with `env`"),
        ([], "run.sh", "`run.sh` is not in PATH. Write ./run.sh"),
        ([], "./run.sh", "`./run.sh` is not executable. Run `chmod +x ./run.sh`"),
        ([], "sh rnu.sh", "did you mean `run.sh`?"),
        (["x=run,walk"], "sh {x}.sh", "x=walk: there is no file `walk.sh`"),
    ],
)
def test_refusal_of_each(user, each, command, message):
    user.write("run.sh")
    assert message in user.refusal(user.each, each, command)


def test_batch_is_named_after_its_script_and_warns_of_an_unused_parameter(user):
    user.write("train.sh")
    read = user.each(["x=1,2"], "sh train.sh $x")
    assert read.batch.name == "train"
    assert read.warnings == (
        "--each: no command holds {x}, so its values make no difference to the jobs. Use it, or remove it",
    )


def test_text_that_the_locale_cannot_pass_to_a_program(user, monkeypatch):
    monkeypatch.setattr("sys.getfilesystemencoding", lambda: "ascii")
    assert user.refusal(user.lines, LIST) == "list.txt:3: this locale has no '\\xe9'. Set PYTHONUTF8=1"
