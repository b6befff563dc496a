"""What goes to a host for one job, and what comes back."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from stoker._abi.markup import parse
from stoker._client.apps.launch import split
from stoker._launcher import archive
from stoker._launcher.manifest import Order
from stoker._model.batch import File, Work
from stoker._model.errors import InputError
from stoker._model.release import Policy, Release
from stoker._release.api_versions import detect_api_version, served_api_version
from stoker._release.sheets import BadUpload, Input, check_job, sheet, unpack
from tests.app.conftest import LAUNCHED, VERSION, tree

NATIVE_VERSION = replace(VERSION, arguments=("--x", "{x}", "x={x}"))
NATIVE = Release(launched=False, versions=(NATIVE_VERSION,), policy=Policy(), outputs=("out",))


def as_a_client_reads(line):
    return split(parse(f"<command_line>\n{line}\n</command_line>").get("command_line"))


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(st.sampled_from("a '\"\\&;<>#é\n\u00a0{}") | st.characters(codec="utf-8", exclude_characters="\0")))
def test_any_value_arrives_exactly_or_is_refused(value):
    work = Work({"x": value})
    [word] = as_a_client_reads(sheet(LAUNCHED, VERSION, work, "job").command_line)
    assert Order.read(word).parameters == {"x": value}
    try:
        check_job(NATIVE, work, "job")
    except InputError as error:
        assert "cannot pass" in str(error) and not (value.isalnum() and value.isprintable())
    else:
        line = sheet(NATIVE, NATIVE_VERSION, work, "job").command_line
        assert as_a_client_reads(line) == [
            "--x",
            value,
            f"x={value}",
        ]


def test_native_job_gets_its_file_under_both_names_and_its_outputs_filled():
    work = Work({"x": "a b"}, file=File("data/a.bin", "/a.bin", "f00", 1))
    made = sheet(replace(NATIVE, outputs=("{x}.txt",)), NATIVE_VERSION, work, "job")
    assert made.command_line == '--x "a b" "x=a b"'
    assert made.inputs == (Input("in", "f00"), Input("data/a.bin", "f00", copy=True))
    assert made.outputs == ("a b.txt",)


@pytest.mark.parametrize(
    ("release", "value", "file", "cause"),
    [
        (LAUNCHED, "x" * 46_000, "a", "BOINC allows 60,000"),
        (LAUNCHED, "\0", "a", "NUL"),
        (NATIVE, "", "a", "empty argument"),
        (NATIVE, "a<b", "a", "cannot pass '<'"),
        (NATIVE, "'a' \"b\"", "a", "both kinds of quote"),
        (NATIVE, "1", "a..b", "cannot name a file"),
        (NATIVE, "1", "out", "is taken"),
        (NATIVE, "1", "init_data.xml", "is taken"),
        (replace(NATIVE, outputs=("{x}",)), "/etc/x", "a", "inside the job's folder"),
        (replace(NATIVE, versions=(replace(VERSION, arguments=("a",) * 99),)), "1", "a", "room for 70"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_job_that_cannot_be_sent_is_refused_by_name(release, value, file, cause):
    with pytest.raises(InputError, match=f"job seven: .*{cause}"):
        check_job(release, Work({"x": value}, file=File(file, "/a", "f00", 1)), "seven")


def test_a_windows_app_gets_only_what_its_c_library_would_split_rightly():
    windows = replace(NATIVE, versions=(replace(NATIVE_VERSION, platform="windows_x86_64"),))
    for value in ("a b", "it's", "C:\\data\\", "x" * 15_000):
        check_job(windows, Work({"x": value}), "job")
    for value in ('a"b', 'say "hi"', "C:\\my data\\", "x" * 17_000):
        check_job(NATIVE, Work({"x": value}), "job")
        with pytest.raises(InputError, match="Windows"):
            check_job(windows, Work({"x": value}), "job")
        stored = sheet(windows, windows.versions[0], Work({"x": value}), "job")  # by a stoker that did not check
        assert value in stored.command_line


def packed(*names, end=b"end\n"):
    return b"stoker files 1\n" + b"".join(b"1 %d\n%sx" % (len(name), name) for name in names) + end


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x1f\x8b", "not an archive"),
        (packed(b"a", b"../b"), "inside the job's folder"),
        (packed(b"/tmp/b"), "inside the job's folder"),
        (packed(b"a\x1b[2J"), "control character"),
        (packed(b"\xff"), "not UTF-8"),
        (packed(b"a" * 256), "too long"),
        (packed(b"a/" * 40 + b"a"), "too long"),
        (packed(b"a", b"a"), "clashes"),
        (packed(b"a", b"a/b"), "clashes"),
        (packed(b"a/b", b"a"), "clashes"),
        (packed(b"a/b", b"c/d", b"e/f"), "more than 5 files"),
        (packed(b"a", end=b""), "cut short"),
        (packed(b"a", end=b"999999999999 1\nb"), "cut short"),
        (packed(b"a") + b"more", "follows its end"),
        (packed(b"a" * 250, b"b" * 250, b"c" * 250, b"d" * 250), "larger than 1,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_upload_is_refused_and_nothing_is_written(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(archive, "MOST_FILES", 5)
    (tmp_path / "upload").write_bytes(content)
    release = replace(LAUNCHED, policy=Policy(output_bytes=1000))
    with pytest.raises(BadUpload, match=cause):
        unpack(release, {"stoker_outputs": tmp_path / "upload"}, tmp_path / "out")
    assert list(tree(tmp_path)) == ["upload"]


def test_outputs_come_back_under_their_names(tmp_path):
    (file := tmp_path / "file").write_bytes(b"end\n")
    archive.pack({"é/a b": file, "c": file}, buffer := io.BytesIO())
    (tmp_path / "upload").write_bytes(buffer.getvalue())
    unpack(LAUNCHED, {"stoker_outputs": tmp_path / "upload"}, tmp_path / "launched")
    unpack(NATIVE, {"é/a b": file, "c": file}, tmp_path / "native")
    assert tree(tmp_path / "launched") == tree(tmp_path / "native") == {"é/a b": b"end\n", "c": b"end\n"}


@pytest.mark.parametrize(
    ("content", "detected", "with_argument"),
    [
        (b"\x7fELF\0API_VERSION_%d\0API_VERSION_7.20.5\0", "7.20.5", "7.4.0"),
        (b"API_VERSION_7.5", "7.5", "7.4.0"),
        (b"API_VERSION_6.13.0", "6.13.0", "6.13.0"),
        (b"#!/usr/bin/python3\nfrom stoker import app\n", "7.20.5", "7.4.0"),
        (b"#!/bin/sh\n", None, "7.4.0"),
        (b"", None, "7.4.0"),
    ],
)
def test_api_version_is_detected_and_lowered_only_for_an_app_that_needs_it(tmp_path, content, detected, with_argument):
    (tmp_path / "program").write_bytes(content)
    assert detect_api_version(tmp_path / "program") == detected
    assert served_api_version(detected, device_argument=False) == detected
    assert served_api_version(detected, device_argument=True) == with_argument
