"""The record of what ran where."""

from stoker._model import reasons as r
from stoker._station.timeline import MOST_STRETCHES, Track


def seen(track, now, grain_s=0.0):
    return [(s.start, s.end, s.outcome, s.cause or s.row) for s in track.stretches(0, now, grain_s)]


def test_a_gap_is_split_where_its_cause_changes_and_tasks_that_overlap_get_rows():
    track = Track(0)
    track.blame(0, r.NoWork())
    track.begin(5, "a")
    track.begin(6, "b")
    track.end(10, "a", "failed")
    track.begin(11, "c")
    track.end(20, "b", "succeeded")
    track.end(21, "c", "stopped")
    for now, cause in ((21, r.Paused()), (25, r.Paused()), (30, r.Prohibited())):
        track.count(now)
        track.blame(now, cause)
    track.count(40)

    assert seen(track, 40) == [
        (0, 5, "idle", r.NoWork()),
        (5, 10, "failed", 0),
        (6, 20, "succeeded", 1),
        (11, 21, "stopped", 0),
        (21, 30, "idle", r.Paused()),
        (30, 40, "idle", r.Prohibited()),
    ]
    assert (track.busy_s, track.idle_s) == (16, {"no_work": 5, "paused": 9, "prohibited": 10})


def test_a_flood_of_short_jobs_is_counted_whole_and_hides_no_failure():
    track = Track(0)
    for number in range(20_000):
        track.begin(number / 1000, "job")
        track.end((number + 0.9) / 1000, "job", "failed" if number == 777 else "succeeded")

    stretches = track.stretches(0, 20, 1.0)
    assert len(stretches) < 10 and sum(each.count for each in stretches) == 20_000
    assert [each.start for each in stretches if each.outcome == "failed"] == [0.777]


def test_the_oldest_is_forgotten_and_the_lane_says_since_when_it_knows():
    track = Track(0)
    for number in range(MOST_STRETCHES + 10):
        track.begin(10 * number, "job")
        track.end(10 * number + 10, "job", "succeeded")

    assert track.since == seen(track, 1e9)[0][0] == 100
    assert len(seen(track, 1e9, grain_s=100)) < MOST_STRETCHES / 10
