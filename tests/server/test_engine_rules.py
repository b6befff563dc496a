"""The rules that need no store: the life of a job, and what counts as the same output."""

import random
import struct

import pytest
from msgspec.structs import replace

from stoker._dispatch.verdict import Copy, JobFacts, advance, first_quorum
from stoker._model.release import Policy, Tolerance
from stoker._model.tasks import Stage
from stoker._server.engine.traffic import Traffic
from stoker._server.judging.comparing import same_outputs


def test_a_late_result_and_its_replacement_from_one_account_count_once():
    tasks = [Copy(1, 7, Stage.CHECKED), Copy(2, 7, Stage.CHECKED, agrees=(1,))]
    verdict = advance(0, JobFacts(quorum=2), tasks)
    assert (verdict.accept, verdict.wanted) == (None, 1)


def test_a_job_out_of_retries_waits_for_the_copies_that_could_still_settle_it():
    job = JobFacts(quorum=2, retries=0, failures=1)
    assert not advance(0, job, [Copy(1, 1, Stage.CHECKED), Copy(2, 2, Stage.OUT, 10)]).fail
    assert advance(10, job, [Copy(1, 1, Stage.CHECKED), Copy(2, 2, Stage.OUT, 10)]).fail


def test_a_result_after_the_acceptance_is_held_against_the_accepted_one():
    tasks = [Copy(3, 3, Stage.CHECKED, agrees=(1,)), Copy(4, 4, Stage.CHECKED)]
    assert advance(0, JobFacts(quorum=2, accepted=1), tasks).stages == {3: Stage.VALID, 4: Stage.INVALID}


@pytest.mark.parametrize(
    ("adaptive", "streak", "chance", "quorum"),
    [(False, 99, 0.9, 3), (True, 9, 0.9, 3), (True, 10, 0.09, 3), (True, 10, 0.11, 1), (True, 9999, 0.04, 3)],
)
def test_only_a_long_record_spares_a_check_and_never_every_one(adaptive, streak, chance, quorum):
    assert first_quorum(Policy(quorum=3, adaptive=adaptive), streak, chance) == quorum


def test_whatever_hosts_do_a_job_ends_and_no_lone_answer_wins_a_vote():
    chance = random.Random(4)
    for _ in range(500):
        job, tasks, answers = JobFacts(quorum=chance.randint(1, 3), retries=chance.randint(0, 3)), {}, {}
        for now in range(100):
            verdict = advance(now, job, list(tasks.values()))
            if verdict.fail or verdict.accept:
                break
            job = replace(job, failures=verdict.failures)
            moved = (
                replace(t, stage=verdict.stages[n], due_at=now + 5) if n in verdict.stages else t
                for n, t in tasks.items()
            )
            tasks = {task.id: task for task in moved if task.stage.is_open}
            for _ in range(verdict.wanted):
                number = len(answers) + 1
                answers[number] = chance.choice([0, 0, number])
                tasks[number] = Copy(number, number, Stage.OUT, now + 3)
            for task in [task for task in tasks.values() if task.due_at and chance.random() < 0.4]:
                same = [n for n, t in tasks.items() if t.stage is Stage.CHECKED and answers[n] == answers[task.id]]
                tasks[task.id] = replace(task, stage=Stage.CHECKED, due_at=None, agrees=tuple(same))
        assert verdict.fail or verdict.accept
        assert not verdict.accept or job.quorum == 1 or answers[verdict.accept] == 0
        assert len(answers) <= job.quorum + 2 * max(job.retries, 1) + job.quorum


def npy(kind, code, *values):
    header = f"{{'descr': '<{kind}', 'fortran_order': False, 'shape': ({len(values)},), }}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + struct.pack(f"<{len(values)}{code}", *values)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (b'{"a": [1.0, -2e3]}', b'{"a": [1.0001, -2000.1]}', True),
        (b"x,y\n0,.5\n", b"x,y\n1e-12,0.5\n", True),
        (b"E = 1.0D+02.", b"E = 100.01.", True),
        (b"1.0", b"1.01", False),
        (b"1.0", b"-1.0", False),
        (b"1.0", b"nan", False),
        (b"1e999", b"2e999", False),
        (b"1 2", b"1 2 3", False),
        (b"a 1.0", b"b 1.0", False),
        (b"run10000", b"run10001", False),
        (b"\0 1.0", b"\0 1.0001", False),
        (b"", b"0", False),
        (npy("f8", "d", 1, float("nan")), npy("f8", "d", 1.0001, float("nan")), True),
        (npy("f4", "f", 1, 2), npy("f4", "f", 1, 2.1), False),
        (npy("i4", "i", 100000), npy("i4", "i", 100001), False),
        (npy("f8", "d", 1), npy("f8", "d", 1)[:-3], False),
    ],
    ids=lambda value: repr(value)[-14:],
)
def test_under_a_tolerance_only_numbers_may_differ(tmp_path, one, other, same):
    for name, data in (("one", one), ("other", other)):
        (tmp_path / name / "deep").mkdir(parents=True)
        (tmp_path / name / "deep/out").write_bytes(data)
    folders = tmp_path / "one", tmp_path / "other"
    assert same_outputs(*folders, Tolerance(relative=1e-3, absolute=1e-9)) == same
    assert not same_outputs(*folders, None)


def test_outputs_with_another_file_are_not_the_same(tmp_path):
    (tmp_path / "one").mkdir(), (tmp_path / "other").mkdir()
    assert same_outputs(tmp_path / "one", tmp_path / "other", None)
    (tmp_path / "other/more").touch()
    assert not same_outputs(tmp_path / "one", tmp_path / "other", None)


def test_the_hosts_of_a_batch_that_has_ended_are_forgotten():
    traffic = Traffic()
    traffic.note(0.0, 1, host=7)
    traffic.note(3000.0, 2, host=7)
    traffic.note(4000.0, 3, host=7)
    assert [traffic.seen(batch, host=8) for batch in (1, 2, 3)] == [(0, 0.0), (1, 3000.0), (1, 4000.0)]
