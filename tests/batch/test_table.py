import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stoker._batch.batch_file import from_file

PLAIN = "model,lr\ncafé,007\nlarge,1e-3\n"


def table(user, content, command='["echo", "{model}", "{lr}"]', more=""):
    user.write("p.csv", content)
    return user.batch(command, f'table = "p.csv"\n{more}')


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        PLAIN.replace(",", ";").encode("cp1252"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", " ,\xa0"),
        PLAIN.replace("\n", ",,\n,,,\n\n"),
        PLAIN.replace("model,lr", "Model,LR"),
        f"# {PLAIN}",
        "model,lr,#lr\ncafé,007,1\nlarge,1e-3,2\n",
        f"# model,lr\n{PLAIN}",
        PLAIN.replace("model,lr", "{model},{lr}"),
        f"```csv\n{PLAIN}```\n",
        "Sweep, second try\n\n" + PLAIN,
        "sep=;\n" + PLAIN.replace(",", ";"),
        '"model" , "lr" \n"café" ,\xa0"007"\n"large","1e-3"',
        ",model,lr\n0,café,007\n1,large,1e-3\n",
        'note,lr,model,note\n"a,\nb",007,café,\n,1e-3,large,x\n',
    ],
)
def test_same_jobs_however_it_was_saved(user, saved):
    read = table(user, saved)
    assert read.parameters == [{"model": "café", "lr": "007"}, {"model": "large", "lr": "1e-3"}]
    assert read.keys == table(user, PLAIN).keys


def test_one_column_of_decimal_commas(user):
    assert table(user, "lr\n0,10\n2\n", '["echo", "{lr}"]').parameters == [{"lr": "0,10"}, {"lr": "2"}]


def test_a_header_is_matched_as_it_looks(user):
    read = table(user, "Dure\u0301e\xa0max\n1\n", '["echo", "{durée max}"]')
    assert read.parameters == [{"durée max": "1"}]


def test_decimal_comma_and_empty_value_stay_as_typed(user):
    assert table(user, "model;lr\n;0,1\n").parameters == [{"model": "", "lr": "0,1"}]


@settings(derandomize=True, max_examples=50, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(*[st.text("a1 ,;\t\n\"'é").map(str.strip)] * 2).filter(any), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_reads_what_a_spreadsheet_writes(user, rows, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("model", "lr"), *rows])
    assert table(user, text.getvalue()).parameters == [{"model": model, "lr": lr} for model, lr in rows]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + "x,0,5\n", 'p.csv:4: the header has 2 columns, but this row 3. Put a value that holds ","'),
        ("model,lr,\nx,0,5\n", "p.csv:2: the header has 2 columns, but this row 3"),
        (PLAIN + "\nx\n", "p.csv:5: the header has 2 columns, but this row 1. Fill it in"),
        (PLAIN + 'x,"1\ny,2\n', "p.csv:4: a value that starts with a double quote does not end with one"),
        ('"model,lr\na,1\n', "p.csv:1: a value that starts with a double quote does not end with one"),
        (PLAIN + '"big" one,1\n', "p.csv:4: a value that starts with a double quote does not end with one"),
        (PLAIN + "x;1\n", 'p.csv:4: the header has 2 columns, but this row 1. Put "," between its values'),
        (PLAIN + "# old\n", "p.csv:4: the header has 2 columns, but this row 1. Remove it: a table has no comments"),
        ("model lr\na 1\n", "p.csv:1: its columns cannot be told apart"),
        ("| model | lr |\n|---|---|\n| a | 1 |\n", "p.csv:1: its columns cannot be told apart"),
        (b"PK\3\4\0\0", "p.csv: this is not a text file, but a spreadsheet"),
        (PLAIN + PLAIN, "p.csv:4: this row repeats the header"),
        ("model,lr,LR\na,1,2\n", "p.csv:1: two columns are named `lr`"),
        (PLAIN.encode() + "thé,1\n".encode("cp1252"), "p.csv:4: this line is not in UTF-8, but other parts are"),
        (PLAIN + "x\0,1\n", "p.csv:4: this is not a text file, as it holds a NUL"),
        ("model,lr\n", "p.csv: there are no jobs in it"),
        ("", "p.csv: there are no jobs in it"),
        ("modle,lr\na,1\n", "b.toml:3: command: unknown placeholder {model}; did you mean {modle}?"),
    ],
)
def test_refusal(user, content, message):
    assert message in user.refusal(table, user, content)


def test_table_in_the_place_of_a_batch_file(user):
    assert "A table needs a batch file" in user.refusal(from_file, user.write("P.CSV", PLAIN), {})


def test_missing_table(user):
    user.write("params.csv")
    assert "did you mean `params.csv`?" in user.refusal(user.batch, jobs='table = "param.csv"')


def test_title_that_looks_like_a_row_is_reported(user):
    assert table(user, "a,1\n" + PLAIN).warnings == (
        "p.csv:2: this row is taken for the header, so all above it is a title and makes no job. If not, move it up",
    )


def test_rows_that_were_hardly_meant_as_jobs_are_reported(user):
    [warning] = table(user, PLAIN + "#old,1\n").warnings
    assert warning.startswith("p.csv:4: this row starts with #, but a table has no comments, so it makes a job")
    [warning] = table(user, "lr\n1\nlr\n2\n", '["echo", "{lr}"]').warnings
    assert warning.startswith("p.csv:3: this row repeats the header, so it makes a job")
    assert table(user, "model,lr\n#f00,1\n#0f0,2\n").warnings == ()


def test_column_with_a_space_in_its_name(user):
    content = "Learning rate\n0.1\n"
    assert table(user, content, '["echo", "{learning rate}"]').parameters == [{"learning rate": "0.1"}]
    assert "did you mean {Learning rate}?" in user.refusal(table, user, content, '["echo", "{lerning rate}"]')


def test_table_with_a_grid(user):
    read = table(user, "model\na\nb\n", more="grid.lr = [1, 2]")
    assert read.names == ["model=a,lr=1", "model=a,lr=2", "model=b,lr=1", "model=b,lr=2"]
    assert "the parameter `lr` is given twice" in user.refusal(table, user, PLAIN, more="grid.lr = [1, 2]")
