"""What holds for every kind of file, shown on cc_config.xml."""

import os
import random
import re

import pytest

from stoker._settings import read_app_config, read_app_info, read_cc_config, read_prefs
from stoker._settings.records import AppConfig, AppInfo, Options, Prefs, Reading
from stoker._settings.shapes import FILES, Many
from stoker._settings.sheet import LARGEST_BYTES, MOST_PROBLEMS
from tests.settings.markup import only_problem, tags

TEXT = """<?xml version="1.0"?>
<!-- <no_gpus>1</no_gpus> -->
<cc_config>
<options>
<device_name>Zoë's €5 rig</device_name>
<start_delay>0.5</start_delay>
<fetch_on_update>1</fetch_on_update>
</options>
</cc_config>
"""
SAVED = {
    "utf-8": TEXT.encode(),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "windows": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "old mac": TEXT.replace("\n", "\r").encode(),
    "one line": TEXT.replace("\n", "").encode(),
    "upper case": re.sub(r"<\w+>", lambda tag: tag[0].upper(), TEXT).encode(),
    "padded": TEXT.replace("0.5", "\n\t0.5\xa0\u200b").encode(),
    "non-breaking": TEXT.replace(" rig", "\xa0rig").encode(),
    "comma": TEXT.replace("0.5", "0,5").encode(),
    "word": TEXT.replace("update>1", "update>True").encode(),
    "bare flag": TEXT.replace("<fetch_on_update>1</fetch_on_update>", "<fetch_on_update />").encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(written, how):
    expected = Options(device_name="Zoë's €5 rig", start_delay=0.5, fetch_on_update=True)
    assert read_cc_config(written("cc_config.xml", SAVED[how])) == Reading(expected)


def test_the_locale_does_not_matter(written, monkeypatch):
    monkeypatch.setattr("sys.getfilesystemencoding", lambda: "ascii")
    reading = read_cc_config(written("cc_config.xml", SAVED["byte-order mark"]))
    assert (reading.best.device_name, reading.problems) == ("Zoë's €5 rig", ())


def test_absent_files_give_the_defaults(tmp_path):
    assert read_cc_config(tmp_path / "cc_config.xml") == Reading(Options())
    assert read_app_config(tmp_path / "app_config.xml") == Reading(AppConfig())
    assert read_app_info(tmp_path / "app_info.xml") == Reading(AppInfo())
    assert read_prefs(tmp_path, "home") == Reading(Prefs())


def test_an_empty_file_is_pointed_out(written):
    assert "is empty" in only_problem(read_cc_config(written("cc_config.xml", "\n")), error=False)
    assert "is empty" in only_problem(read_app_info(written("app_info.xml", "")), error=True)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkdir, "not a file"),
        (os.mkfifo, "not a file"),
        (lambda path: path.symlink_to(path), "cannot be opened (Too many levels"),
        (lambda path: path.write_bytes(b"PK\3\4\0\0"), "not plain text"),
        (lambda path: path.write_bytes(b" " * (LARGEST_BYTES + 1)), "larger than 1 MiB"),
        (lambda path: path.write_text("<options></options>"), "there is no <cc_config>"),
        (lambda path: path.write_text("ncpus = 4"), "there is no <cc_config>"),
    ],
)
def test_a_file_that_cannot_be_read_is_an_error(tmp_path, make, cause):
    make(path := tmp_path / "cc_config.xml")
    assert cause in only_problem(read_cc_config(path), error=True)


def test_a_file_that_may_not_be_read_is_an_error(written, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    path = written("cc_config.xml", TEXT)
    monkeypatch.setattr("pathlib.Path.read_bytes", refuse)  # no file's mode keeps root out
    assert "(Permission denied)" in only_problem(read_cc_config(path), error=True)


def test_a_problem_names_the_file_line_effect_and_mend(options, tmp_path):
    (problem,) = options(tags(no_gpus=1, ncpu=4)).problems
    expected = "<ncpu> is not known in <options>, so it has no effect. Did you mean <ncpus>?"
    assert str(problem) == f"{tmp_path}/cc_config.xml:3: {expected}"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            tags(task_debug=1),
            "2: <task_debug> is not known in <options>, so it has no effect. Move it into <log_flags>",
        ),
        (tags(run_on_batteries=1), "It belongs in global_prefs_override.xml, in <global_preferences>"),
        (tags(devise_num=1), "Did you mean <device_num>, in <"),
        (tags(qqq=1), "2: <qqq> is not known in <options>, so it has no effect. Remove it"),
        ("<no_gpus/>\n\nncpus = 4", "4: `ncpus = 4` is not in a tag"),
        (tags(ncpus=[4, 8]), "2: <ncpus> has no effect, as line 3 sets it again"),
    ],
)
def test_what_is_passed_over_draws_a_warning(options, text, said):
    assert said in only_problem(options(text), error=False)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (tags(ncpus="four"), "3: <ncpus> holds `four`, which cannot be used. Write a whole number from -1 to 100000"),
        (tags(ncpus="2.5"), "Write a whole number"),
        (tags(start_delay="-1"), "Write a number of 0 or more"),
        (tags(start_delay="nan"), "Write a number"),
        (tags(start_delay="1e999"), "Write a number"),
        (tags(start_delay="1,200"), "Write 1200 or 1.200, whichever is meant"),
        (tags(no_alt_platform="maybe"), "Write 1 for yes or 0 for no"),
        (tags(device_name="a&#0;b"), "no control characters"),
        ("<ncpus>4<ncpus>", "3: <ncpus> is never closed, so the file cannot be read as it was meant. Close it with"),
        ("ncpus>4</ncpus>", "3: </ncpus> closes nothing"),
    ],
)
def test_an_error_gives_no_value_but_keeps_the_rest_for_a_start(options, text, said):
    reading = options(f"<no_gpus>1</no_gpus>\n{text}\n<max_file_xfers>3</max_file_xfers>")
    assert said in only_problem(reading, error=True)
    assert reading.best == Options(no_gpus=True, max_file_xfers=3)


@pytest.mark.parametrize("ending", ["", "<ncpus>1", "<options></cc_config>", "<!-- </options></cc_config>"])
def test_a_file_that_is_cut_short_is_read_up_to_there(written, ending):
    reading = read_cc_config(written("cc_config.xml", f"<cc_config><options><no_gpus>1</no_gpus>{ending}"))
    assert (reading.value, reading.best) == (None, Options(no_gpus=True))
    assert all(problem.error for problem in reading.problems)


def test_a_flood_of_warnings_is_cut_short_and_hides_no_error(options):
    reading = options(tags(**{f"tag{number}": 1 for number in range(20_000)}, ncpus="x"))
    assert reading.value is None
    assert len(reading.problems) == MOST_PROBLEMS + 2
    assert "more problems" in reading.problems[-2].text


VALUES = ["", "0", "1", "1", "-1", "0,5", "x", "x", "1e400", "CUDA", "../a", "GPU-12ab", "<a>", "</app>"]


def mixture(shape, chance):
    """Markup with a shape's tags, some of them holding nonsense."""
    blocks = [tag for tag, rule in shape.items() if not callable(rule)]
    text = ""
    for tag in chance.choices([*shape, *blocks * 3], k=chance.randint(1, 6)):
        inner = shape[tag].of if isinstance(shape[tag], Many) else shape[tag]
        text += f"<{tag}>{chance.choice(VALUES) if callable(inner) else mixture(inner, chance)}</{tag}>\n"
    return text


@pytest.mark.parametrize("name", FILES)
def test_any_mixture_of_tags_is_read_or_refused_at_a_line_of_the_file(written, name):
    readers = {"cc_config.xml": read_cc_config, "app_config.xml": read_app_config, "app_info.xml": read_app_info}
    chance = random.Random(1)
    for _ in range(100):
        text = mixture(FILES[name], chance)
        path = written(name, text := text[: chance.choice([None, chance.randrange(len(text))])])
        reading = readers[name](path) if name in readers else read_prefs(path.parent, "")
        assert all(1 <= problem.line <= text.count("\n") + 1 for problem in reading.problems)
