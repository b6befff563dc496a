import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker._model.template import arguments, fill, names_in_code, shell_script_index

AWKWARD = "a  b * 'c' \"d\" $(echo e) `echo f` $HOME \\ ; & | # {x}\n-n"

# Each script, and what it prints with V for the value.
SCRIPTS = [
    ("printf '[%s]' {x}", "[V]"),
    ('printf "[%s]" "a {x} b" \'c {x} d\' e{x}f', "[a V b][c V d][eVf]"),
    ('printf "[%s]" "$(printf "<%s>" {x} "{x}" \'{x}\')"', "[<V><V><V>]"),
    ("# it's a comment, {x}\nprintf '[%s]' {x}", "[V]"),
    ('printf "[%s]" "it\'s" \\" {x} a#{x}', "[it's][\"][V][a#V]"),
    ('a=1; printf "[%s]" $a{x} "$a{x}" "${a}{x}"', "[1V][1V][1V]"),
    ("{ printf '[%s]' {x}; }; (printf '[%s]' {x})", "[V][V]"),
    ("cat <<'END'\nit's\nEND\nprintf '[%s]' {x}", "it's\n[V]"),
    ("value={x}; cat <<END\n$value\nEND", "V\n"),
    ("printf '[%s]' $((1 << 2)) {x}\nprintf '[%s]' {x}", "[4][V][V]"),
    ("case a in a) printf '[%s]' {x};; esac", "[V]"),
    ("eval :; printf '[%s]' eval {x} {{x}}", "[eval][V][{x}]"),
]


def output(command, value):
    return subprocess.run(arguments(command, {"x": value}), capture_output=True, check=True).stdout.decode()


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(("script", "printed"), SCRIPTS)
def test_value_arrives_as_typed(shell, script, printed):
    assert names_in_code([shell, "-c", script], ["x"]) == []
    for value in (AWKWARD, "", "007"):
        assert output([shell, "-c", script], value) == printed.replace("V", value)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.text("ab \t\n'\"\\$`(){}[]*?;&|<>#!~=é"), st.sampled_from(["sh", "bash"]))
def test_any_value_arrives_as_typed(value, shell):
    script = 'printf "[%s]" {x} "{x}" \'{x}\' "$(printf "<%s>" {x})"'
    assert output([shell, "-c", script], value) == f"[{value}]" * 3 + f"[<{value}>]"


def test_value_reaches_a_shell_with_an_empty_environment():
    assert output(["env", "-i", "/bin/sh", "-c", "printf %s {x}"], AWKWARD) == AWKWARD


def test_number_before_a_redirection_is_an_argument():
    assert output(["sh", "-c", "echo {x}>&1"], "2") == "2\n"


@pytest.mark.parametrize(
    "script",
    [
        "eval echo {x}",
        "if true; then eval 'echo {x}'; fi",
        'eval "$(echo {x})"',
        "trap 'echo {x}' EXIT",
        "let n={x}",
        "declare -i n={x}",
        "echo $(({x} + 1))",
        'echo "$(( (1 + {x}) ))"',
        "(( n = {x} ))",
        "[[ {x} -eq 1 ]]",
        "a[{x}]=1",
        "echo ${a:{x}}",
        "echo `echo {x}`",
        "echo $'{x}'",
        "echo \\{x}",
        "echo >&{x}",
        "cat <<END\n{x}\nEND",
        "cat <<-'END'\n\t{x}\n\tEND",
        "bash -ec 'echo {x}'",
        "bash <<< {x}",
        "echo {x} | sh",
        "ssh somewhere echo {x}",
        'echo "$(case a in a) echo {x};; esac)"',
    ],
)
def test_only_a_plain_value_may_stand_where_a_shell_reads_code(user, script):
    command = ["bash", "-c", script]
    message = user.refusal(user.each, ["x=1,a b"], command)
    assert "{x} stands where a shell could read its value `a b` as code" in message
    assert user.each(["x=1,2"], command).names == ["x=1", "x=2"]
    assert arguments(command, {"x": "7"})[2] == script.replace("{x}", "7")
    with pytest.raises(ValueError, match="would be read as shell code"):
        arguments(command, {"x": "a b"})


def test_program_that_hands_its_arguments_to_a_shell():
    assert names_in_code(["ssh", "somewhere", "echo", "{x}"], ["x", "y"]) == ["x"]


@pytest.mark.parametrize(
    ("command", "index"),
    [
        ("sh -c S", 2),
        ("nice /bin/bash -euo pipefail -c S name", 5),
        ("bash --rcfile f -lc -- S", 5),
        ("conda run -n bash run bash -c S", 7),
        ("bash run.sh -c S", None),
        ("python -c S", None),
    ],
)
def test_which_word_is_the_script(command, index):
    assert shell_script_index(command.split()) == index


@pytest.mark.parametrize(
    ("word", "filled"),
    [
        ("--lr={x}", "--lr={y}"),
        ("{{x}} ${x} {}", "{x} ${x} {}"),
        ('{"a": {"b": {x}}}', '{"a": {"b": {y}}}'),
        ("{print $1}", "{print $1}"),
    ],
)
def test_other_braces_and_braces_in_a_value_are_left_alone(word, filled):
    assert fill(word, {"x": "{y}", "y": "no"}) == filled
