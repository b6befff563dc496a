import pytest

from stoker._model.work import SLIVER, WHOLE, Demand

SAMPLE = """\
name = "sweep"
outputs = ["result.json"]
retries = 2
timeout = "2h"

[[variant]]
command = ["echo", "café", "{lr}", "{seed}"]
gpus = 0.5
vram = "6G"
min_capability = 8.10

[[variant]]
command = "echo --cpu '{lr} ;' {seed}"
cpus = 4
timeout = "90m"

[jobs]
grid = { lr = [0.1, 1e-3], seed = "1..2" }
"""
ECHO = '[[variant]]\ncommand = ["echo"]\n'


def demands(read):
    return {variant.id: variant.demand for variant in read.batch.variants}


def test_sample(user):
    read = user.toml(SAMPLE)
    assert (read.batch.name, read.batch.outputs, read.batch.retries) == ("sweep", ("result.json",), 2)
    assert demands(read) == {
        "gpu": Demand(cards=1, share=5000, vram_bytes=6 << 30, min_capability=(8, 10)),
        "cpu": Demand(cpus=4 * WHOLE),
    }
    assert [variant.time_limit_s for variant in read.batch.variants] == [7200, 5400]
    assert read.batch.programs[1].command == ("echo", "--cpu", "{lr} ;", "{seed}")
    assert read.names == ["lr=0.1,seed=1", "lr=0.1,seed=2", "lr=1e-3,seed=1", "lr=1e-3,seed=2"]
    assert read.warnings == ()


def test_smallest_file_is_one_job(user):
    read = user.toml(ECHO)
    assert (read.batch.name, read.batch.outputs, read.names, demands(read)) == ("b", None, ["job"], {"cpu": Demand()})


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.encode("cp1252"),
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.replace(" = ", "\xa0=\xa0"),
        SAMPLE.replace("min_capability", "Min-Capability").replace("[jobs]", "[JOBS]").replace("{ lr", "{ LR"),
        SAMPLE.replace("0.5", "0,5"),
        SAMPLE.replace("0.5", ".5")
        .replace('"6G"', "6 GiB # or more")
        .replace('"90m"', "1h 30min")
        .replace('"2h"', "2h"),
        SAMPLE.replace("\n[jobs]", "\n\ufeff[jobs]") + "\x1a",
    ],
    ids=["bom", "utf-16", "cp1252", "crlf", "cr", "no-break-space", "case", "comma", "bare", "joined"],
)
def test_however_it_was_saved(user, saved):
    assert user.toml(saved) == user.toml(SAMPLE)


def test_values_stay_as_typed(user):
    bare = ["1e-3", "1.50", "1e+3", "0x1F", "+5", "-0", "-0.5", "1_000", "0.000_1", "true", "inf", "2024-01-02"]
    bare += [
        "2024-01-02T03:04:05Z",
        "2024-01-02 03:04:05+01:00",
        "10:30:00.5",
        "007",
        "00",
        ".5",
        "True",
        "01.50",
        "9" * 5000,
    ]
    read = user.batch('["echo", "{x}"]', f"grid.x = [{', '.join(bare)}, '007', \"a\xa0+5\", '1..2'] # it's +5")
    assert [job["x"] for job in read.parameters] == [*bare, "007", "a\xa0+5", "1..2"]


def test_gpu_flags_spare_the_cpu_variant(user):
    found = demands(user.toml(SAMPLE, gpus="2", mem="1G"))
    assert (found["gpu"].cards, found["gpu"].vram_bytes, found["gpu"].ram_bytes) == (2, 6 << 30, 1 << 30)
    assert found["cpu"] == Demand(cpus=4 * WHOLE, ram_bytes=1 << 30)


def test_gpu_flags_apply_where_no_variant_has_a_gpu(user):
    assert demands(user.toml(ECHO, vram="1G")) == {"gpu": Demand(cards=1, share=SLIVER, vram_bytes=1 << 30)}


def test_no_gpus_picks_the_cpu_variant_for_the_same_jobs(user):
    read = user.toml(SAMPLE, gpus="0")
    assert list(demands(read)) == ["cpu"]
    assert read.keys == user.toml(SAMPLE).keys


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("vram =", "vrma =", "b.toml:9: unknown key `vrma`; did you mean `vram`?"),
        ("cpus = 4", "retries = 4", "b.toml:14: unknown key `retries`; move it to the top of the file"),
        ("retries = 2", "gpus = 2", "b.toml:3: unknown key `gpus`; move it into a [[variant]]"),
        ("[jobs]", "[job]", "b.toml:17: unknown key `job`; did you mean `jobs`?"),
        ('"90m"', '"soon"', "b.toml:15: timeout: `soon` will not do; write a time such as"),
        ("gpus = 0.5", "gpus = 0", "b.toml:8: gpus: vram needs a GPU, but gpus is 0"),
        ("cpus = 4", "cpus = 0", "b.toml:14: cpus: a job with no GPU needs some CPU"),
        ("cpus = 4", "cpus = 4\nCPUS = 2", "CPUS: it is given twice"),
        ("cpus = 4", 'name = "gpu"', "b.toml:14: name: another variant is called `gpu`"),
        ('"sweep"', '"a/b"', "b.toml:1: name: `a/b` will not do; it becomes the name of a folder"),
        ('"{seed}"]', '"{sed}"]', "b.toml:7: command: unknown placeholder {sed}; did you mean {seed}?"),
        ('"{lr}",', '"{lr:.2f}",', "b.toml:7: command: unknown placeholder {lr:.2f}; did you mean {lr}?"),
        ("result.json", "{id}.json", "b.toml:2: outputs: unknown placeholder {id}; the parameters are lr, seed."),
        ("result.json", "../r", "b.toml:2: outputs: `../r` is not inside the job's folder"),
        ("--cpu", ">out", "b.toml:13: command: no shell reads it, so `>` has no effect"),
        ("--cpu", "$HOME", "b.toml:13: command: no shell reads it, so `$HOME` has no effect"),
        ("[0.1, 1e-3]", "[]", "b.toml:18: lr: `lr` has no values"),
        ("[0.1, 1e-3]", "[[1, 2]]", "b.toml:18: lr: a list or a table will not do; write a single text or number here"),
        ("1..2", "0.1..0.5", "b.toml:18: seed: `0.1..0.5` is not a range of whole numbers"),
        ("[jobs]", "[[jobs]]\n[[jobs]]", "b.toml:17: jobs: a batch has only one"),
        ("[jobs]", "[jobs]\ntable = ''", "b.toml:18: table: `` is not a file"),
        ("[jobs]", "[jobs]\neach_file = ''", "b.toml:18: each_file: no file matches"),
        ("grid =", "# ", "b.toml:17: jobs: it names none"),
        ("café", "\\u0000", "b.toml:7: command: it holds a NUL character"),
    ],
)
def test_refusal_names_line_key_and_mend(user, old, new, message):
    assert message in user.refusal(user.toml, SAMPLE.replace(old, new))


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        ("name = big", 'Text goes in double quotes, as in name = "sweep"'),
        ("lr = 0,5", "Write a decimal point, not a comma"),
        ("lr = [0,05]", "Write a decimal point, not a comma"),
        ("vram = \u201c6G\u201d", "Replace the typographic character U+201C"),
        ('name = "data\\x.csv"', "Write / between folders"),
        ("command = 'again'", "Give each key once"),
        ("```", "Remove the Markdown fences"),
    ],
)
def test_syntax_error(user, line, mend):
    message = user.refusal(user.toml, f"{ECHO}{line}\n")
    assert message.startswith("b.toml:3: this is not valid TOML")
    assert mend in message


def test_empty_and_binary_files(user):
    assert "b.toml: there is no way to run a job. Add [[variant]]" in user.refusal(user.toml, "")
    assert "b.toml: this is not a text file" in user.refusal(user.toml, b"PK\x03\x04\0\0")


def test_missing_program_is_a_warning_while_another_variant_can_start(user):
    absent = '[[variant]]\ncommand = ["absent-program"]\n'
    message = "b.toml:2: command: there is no program `absent-program` in PATH. Install it, or give its path"
    assert user.refusal(user.toml, absent) == message
    assert user.toml(absent + ECHO).warnings == (message,)


def test_doubtful_grid_is_run_with_a_warning(user):
    assert user.batch('["echo", "{a}", "${b}"]', 'grid = { a = "1,2", b = 3 }').warnings == (
        "b.toml:5: a: `1,2` is one value, so it makes one job. For several, write a list in [ ]",
        "b.toml:5: b: no command holds {b}, so its values make no difference to the jobs. Use it, or remove it",
    )


def test_decimal_commas_in_a_list_draw_a_warning(user):
    [warning] = user.batch('["echo", "{lr}"]', "grid.lr = [0,1, 0,5]").warnings
    assert warning.startswith("b.toml:5: each comma in this list starts another value")


def test_a_refusal_names_every_error(user):
    message = user.refusal(user.toml, SAMPLE.replace('"90m"', '"soon"').replace("vram", "vrma"))
    assert [line.split()[0] for line in message.splitlines()] == ["b.toml:9:", "b.toml:15:"]


def test_headers_in_mixed_case_are_the_same_tables(user):
    read = user.toml("""\
[[variant]]
command = ["echo", "{x}", '''
[JOBS]''']
[[Variant]]
command = "echo b"
[[variant]]
command = "echo c"
[Jobs]
[jobs.Grid]
x = [1., -2.]
""")
    assert [program.command[-1] for program in read.batch.programs] == ["[JOBS]", "b", "c"]
    assert read.parameters == [{"x": "1."}, {"x": "-2."}]
