import typing

import pytest

from stoker._model import reasons as r
from stoker._model.events import Cause, Pause
from stoker._model.projects import Bar, Errand
from stoker._model.work import Exit, Hold
from stoker._wording import text
from stoker._wording.advice import Reader, advise
from stoker._wording.reasons import code, explain

SAMPLES = {int: 2, float: 30.0, str: "a", bool: False, tuple: (8, 6), dict: {"a": r.Paused()}}
SPECIAL = {"errand": Errand.USER, "hold": Hold.USER, "pause": Pause(Cause.BATTERY), "bar": Bar.NO_APPS, "of": "ram"}
SPECIAL |= {"by": ("t",), "cards": ("a",), "trouble": r.Paused(), "exit": Exit(3)}


def sample(kind):
    def value(name, hint):
        if type(None) in typing.get_args(hint):
            hint = typing.get_args(hint)[0]
        return SPECIAL.get(name) or SAMPLES[typing.get_origin(hint) or hint]

    return kind(**{name: value(name, hint) for name, hint in typing.get_type_hints(kind).items()})


def test_every_kind_of_reason_has_words_and_a_code_of_its_own():
    reasons = [sample(kind) for kind in r.Reason.__subclasses__()]
    assert len({code(reason) for reason in reasons}) == len(reasons) > 30
    assert (
        len({explain(reason, {"a": 0}) for reason in reasons if not isinstance(reason, r.Waiting)}) == len(reasons) - 1
    )
    assert code(r.NeedsVram(1, 1, 1)) == "needs_vram"


def test_cards_with_the_same_refusal_are_named_together():
    refusals = {"a": r.InUse(("x",)), "b": r.NeedsVram(12 << 30, 8 << 30, 16 << 30), "c": r.InUse(("y",))}
    assert explain(r.NoDevice(1, refusals), {"a": 0, "b": 1, "c": 2}) == (
        "cards 0 and 2: in use; "
        "card 1: the job needs 12 GiB of GPU memory, and 8 GiB is free (other programs hold 16 GiB)"
    )


def test_a_need_is_said_once_for_cards_that_each_fall_short_of_it():
    gib = 1 << 30
    refusals = {
        "a": r.NeedsVram(11 * gib, 7 * gib, 0),
        "b": r.Draining(),
        "c": r.NeedsVram(11 * gib, 6 * gib, 18 * gib),
        "d": r.NeedsCapability((8, 0), (6, 1)),
        "e": r.CardTooSmall(11 * gib, 4 * gib),
    }
    assert explain(r.NoDevice(1, refusals), {card: number for number, card in enumerate(refusals)}).split("; ") == [
        "card 0: the job needs 11 GiB of GPU memory, and the running jobs leave 7 GiB",
        "card 1: drained at your request",
        "card 2: 6 GiB is free (other programs hold 18 GiB)",
        "card 3: the job needs capability 8.0, and the card has 6.1",
        "card 4: the job needs 11 GiB of GPU memory, and the card has 4 GiB",
    ]
    assert advise(r.NoDevice(1, refusals), Reader.BATCH, {}).count("--vram") == 1


@pytest.mark.parametrize(
    ("seconds", "words"), [(0.004, "4 ms"), (1.26, "1.3 s"), (59.7, "1 min"), (90, "1 min 30 s"), (7260, "2 h 1 min")]
)
def test_durations(seconds, words):
    assert text.duration(seconds) == words


def test_signals_are_named():
    assert explain(r.Exited(Exit(-11)), {}) == "killed by SIGSEGV"
