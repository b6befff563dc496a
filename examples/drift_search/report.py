"""Compare what the jobs found with what was planted. Exit 1 unless they agree."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dedoppler import Hit
from telescope import DURATION_S, Signal, planted

TOLERANCE_HZ = 3
ROW = "{:>3}   {:<26}   {:<26}   {}"


def matches(hit: Hit, signal: Signal) -> bool:
    """Say whether the two tracks are close at both ends of the observation."""
    first_gap = hit.frequency_hz - signal.frequency_hz
    last_gap = first_gap + (hit.drift_hz_s - signal.drift_hz_s) * DURATION_S
    return abs(first_gap) <= TOLERANCE_HZ and abs(last_gap) <= TOLERANCE_HZ


def compare(signals: list[Signal], hits: list[Hit]) -> Iterator[tuple[Signal | None, Hit | None, str]]:
    """Pair each signal with at most one hit, and give every pair and leftover a verdict."""
    spare = list(hits)
    for signal in signals:
        hit = next((hit for hit in spare if matches(hit, signal)), None)
        if hit:
            spare.remove(hit)
        yield signal, hit, "found" if hit else "MISSED"
    for hit in spare:
        yield None, hit, "FALSE"
    if not signals and not hits:
        yield None, None, "quiet"


def describe(tone: Signal | Hit | None) -> str:
    return f"{tone.frequency_hz / 1e6:11.6f}  {tone.drift_hz_s:+7.3f}  {tone.snr:4.1f}" if tone else f"{'-':>11}"


def read_hits(folder: Path) -> dict[int, list[Hit]]:
    """Return each observation's hits, by the number in its job's name."""
    results = {}
    for job in folder.glob("observation=*"):
        path = job / "result.json"
        try:
            observation = int(job.name.removeprefix("observation="))
            results[observation] = [Hit(**hit) for hit in json.loads(path.read_text())["hits"]]
        except (OSError, ValueError, KeyError, TypeError) as error:
            sys.exit(f"Cannot read {path}: {type(error).__name__}: {error}")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where `stoker results` put the outputs")
    folder = parser.parse_args().folder
    results = read_hits(folder)
    if not results:
        sys.exit(f"No results in {folder}. Collect them with: stoker results drift-search --to {folder}")

    units = f"{'MHz':>11}  {'Hz/s':>7}  {'S/N':>4}"
    print(ROW.format("", "Planted".center(26, "-"), "Found".center(26, "-"), "").rstrip())
    print(ROW.format("Obs", units, units, "").rstrip())
    tally: Counter[str] = Counter()
    for observation, hits in sorted(results.items()):
        for signal, hit, verdict in compare(planted(observation), hits):
            print(ROW.format(observation, describe(signal), describe(hit), verdict))
            tally[verdict] += 1

    found, missed, false = tally["found"], tally["MISSED"], tally["FALSE"]
    print(f"\nObservations: {len(results)}. Planted signals found: {found} of {found + missed}. False hits: {false}.")
    sys.exit(1 if missed or false else 0)


if __name__ == "__main__":
    main()
