import re

import pytest

from stoker._batch.needs import READERS


@pytest.mark.parametrize(
    ("key", "texts", "value"),
    [
        ("vram", ["6G", "6 GiB", "6gb", "6\xa0GB", "6144M", "6442450944"], 6 << 30),
        ("mem", ["1.5G", "1,5 G"], 3 << 29),
        ("timeout", ["90m", "1h30m", "1 h 30 min", "1.5h", "1:30:00", "5400"], 5400),
        ("gpus", ["0.5", ".5", "0,5", "1/2"], 5000),
        ("cpus", ["1/3"], 3333),
        ("cpus", ["0.00001"], 1),
        ("min_capability", ["8.6", "8,6", "sm_86"], (8, 6)),
        ("min_capability", ["8.10"], (8, 10)),
        ("min_capability", ["12", "sm_120"], (12, 0)),
        ("api", ["HIP", "rocm"], "rocm"),
        ("gpu_type", [" NVIDIA"], "nvidia"),
    ],
)
def test_amounts_as_people_type_them(key, texts, value):
    assert {READERS[key](text) for text in texts} == {value}


@pytest.mark.parametrize(
    ("key", "text", "mend"),
    [
        ("vram", "6", "add a unit, as in 6G or 6M"),
        ("vram", "1,024M", "write 1.024 or 1024"),
        ("mem", "1 2G", "write a size such as 6G"),
        ("gpus", "1.5", "or a whole number of cards"),
        ("cpus", "-1", "write a number such as 2"),
        ("timeout", "0", "leave it out for no limit"),
        ("timeout", "1:30", "write a time such as 90s"),
        ("timeout", "1h30", "write a time such as 90s"),
        ("min_capability", "86", "as in 8.6"),
        ("api", "cdua", "did you mean `cuda`?"),
    ],
)
def test_refusal_gives_the_mend(key, text, mend):
    with pytest.raises(ValueError, match=re.escape(mend)):
        READERS[key](text)
