from pathlib import Path

import pytest

from stoker._batch.scripts import Scripts

FILES = ("t.py", "c.py", "my t.py", "sub/t.py", "sub/__main__.py", "prog", "sort", "out.txt", "2d.py", "lr=1/go")


@pytest.mark.parametrize(
    ("line", "scripts"),
    [
        ("python3 t.py --seed 1 out.txt", ["t.py"]),
        ("python3 -u -W ignore 2d.py", ["2d.py"]),
        ("python3 -O prog", ["prog"]),
        ("python3 'my t.py' --note \"a; ./prog\"", ["my t.py"]),
        ("python3 my\\ t.py", ["my t.py"]),
        ("python3 \\\n  t.py", ["t.py"]),
        ("python3 < t.py", ["t.py"]),
        ("python3 t.py --config c.py --seed 1", ["t.py", "c.py"]),
        ("python3 -m sub.t --seed 1", ["sub/t.py"]),
        ("conda run -n e python -m sub 1", ["sub/__main__.py"]),
        ("torchrun --nproc 2 t.py --seed 1", ["t.py"]),
        ("A='b c' timeout 1h nice -n 5 ./prog out.txt", ["./prog"]),
        ("./lr=1/go", ["./lr=1/go"]),
        ("cd sub && python3 t.py 2>&1 | tee ../c.py", ["sub/t.py"]),
        ("source prog; echo $(python3 t.py)", ["prog", "t.py"]),
        ("bash -c 'python3 t.py; ./prog' && true", ["t.py", "./prog"]),
        ("env A=1 flock lock bash -c './prog 1'", ["./prog"]),
        ("python3 $PLACE/t.py", ["sub/t.py"]),
        ("python3 t.py > c.py", ["t.py"]),
        ("python3 t.py &> c.py", ["t.py"]),
        ("python3 t.py --out c.py --save=c.py", ["t.py"]),
        ("python3 t.py # not c.py", ["t.py"]),
        ("python3 t.py > c.py && python3 c.py", ["t.py"]),
        ("cc -o prog prog.c && ./prog", []),
        ("cp t.py c.py", []),
        ("time -o out.txt sort", []),
        ("python3 absent.py", []),
        ("echo 'never closed", []),
        (";", []),
    ],
)
def test_scripts_of_a_line(user, monkeypatch, line, scripts):
    monkeypatch.setenv("PLACE", "sub")
    for name in FILES:
        user.write(name)
    assert list(Scripts(Path.cwd()).in_line(line)) == scripts


def test_lines_that_differ_only_in_digits_get_their_own_scripts(tmp_path, monkeypatch):
    for name in ("t1.py", "t2.py", "run2/t.py", "t.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.setenv("V1", "t.py")
    monkeypatch.setenv("V2", "t2.py")
    scripts = Scripts(tmp_path)
    forms = ("python3 t%d.py", "cd run%d && python3 t.py", "python3 $V%d", "python3 t.py %d")
    assert [[scripts.in_line(form % number) for number in (1, 2)] for form in forms] == [
        [("t1.py",), ("t2.py",)],
        [(), ("run2/t.py",)],
        [("t.py",), ("t2.py",)],
        [("t.py",), ("t.py",)],
    ]
