import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker._abi.markup import parse
from stoker._wire import signatures
from tests.doubles.project.keys import SigningKey
from tests.support.net import captured

KEY = parse(captured("10-sched-first-contact-no-work.reply")).root("scheduler_reply").get("code_sign_key")
SIGNATURE = parse(captured("11-sched-cpu-work.reply")).root("scheduler_reply").all("file_info")[0].get("file_signature")
MD5 = "ca391ef1f6dc73194f4c7eff935b062c"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\n    "])
def test_a_stock_servers_signature_holds_however_its_lines_end(line_end):
    assert signatures.key_problem(KEY.replace("\n", line_end)) is None
    assert signatures.verify(KEY.replace("\n", line_end), MD5, SIGNATURE.replace("\n", line_end))


def test_other_content_another_key_or_a_changed_signature_does_not_hold():
    assert not signatures.verify(KEY, hashlib.md5(b"other").hexdigest(), SIGNATURE)
    assert not signatures.verify(KEY, "", SIGNATURE)
    assert not signatures.verify(SigningKey().public, MD5, SIGNATURE)
    for changed in ("", SIGNATURE[2:], f"{int(SIGNATURE[0], 16) ^ 1:x}{SIGNATURE[1:]}", "ff" * 128, "00" * 128):
        assert not signatures.verify(KEY, MD5, changed)


@pytest.mark.parametrize(
    ("key", "problem"),
    [
        ("", "does not start with its size, 1024"),
        (KEY.replace("1024", "2048", 1), "does not start with its size, 1024"),
        (KEY[:70], "has 32 bytes, not 256"),
        (KEY.replace("010001", "01000z"), "is not made of pairs of hex digits"),
        (KEY.replace("010001", "000001"), "is not an RSA key"),
        ("1024\n" + "00" * 256, "is not an RSA key"),
    ],
    ids=["empty", "size", "cut", "letters", "exponent", "zeros"],
)
def test_a_broken_key_is_named_and_vouches_for_nothing(key, problem):
    assert signatures.key_problem(key) == problem
    assert not signatures.verify(key, MD5, SIGNATURE)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.binary(min_size=256, max_size=256), st.binary(min_size=128, max_size=128), st.text("0124af.<é \n\0"))
def test_noise_is_refused_and_raises_nothing(key, signature, text):
    assert not signatures.verify(f"1024\n{key.hex()}\n.", MD5, signature.hex())
    assert not signatures.verify(KEY, MD5, text)
    assert signatures.key_problem(text)
