"""The fuzzer's targets, on inputs that are nearly right."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.fuzz.mutation import AWKWARD, PIECE
from tests.fuzz.targets import TARGETS

EDITS = st.lists(st.tuples(st.integers(0, 1 << 16), st.sampled_from(AWKWARD) | st.binary(max_size=4)), max_size=6)


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_takes_its_seeds_and_raises_only_what_it_declares(name):
    target = TARGETS[name]
    for seed in target.seeds:
        target.parser(seed)

    @settings(derandomize=True, max_examples=80, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(target.seeds), EDITS)
    def survives(seed, edits):
        pieces = PIECE.findall(seed)
        for place, piece in edits:
            pieces[place % len(pieces)] = piece
        target(b"".join(pieces))

    survives()
