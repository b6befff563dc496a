"""Record one observation, search it for drifting signals, and write the hits to result.json."""

import argparse
import importlib
import json
import sys
from pathlib import Path

import dedoppler
import telescope


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("observation", type=int, help="the observation's number, which seeds its data")
    parser.add_argument("--gpu", action="store_true", help="search with CuPy instead of NumPy")
    args = parser.parse_args()
    if args.observation < 0:
        parser.error("observation must be 0 or more")

    backend = "cupy" if args.gpu else "numpy"
    try:
        xp = importlib.import_module(backend)
    except ImportError as error:
        sys.exit(f"--gpu needs CuPy ({error}). Install the build for your CUDA, such as: pip install cupy-cuda12x")

    voltages = telescope.record(args.observation, telescope.planted(args.observation))
    hits = dedoppler.find_signals(xp, voltages, telescope.SAMPLE_RATE_HZ, telescope.CENTRE_HZ)

    result = {"observation": args.observation, "backend": backend, "hits": [hit._asdict() for hit in hits]}
    Path("result.json").write_text(json.dumps(result, indent=2) + "\n")
    print(f"Observation {args.observation}, searched with {backend}: {len(hits) or 'nothing'} found")
    for hit in hits:
        print(f"  {hit.frequency_hz / 1e6:.6f} MHz  {hit.drift_hz_s:+.3f} Hz/s  S/N {hit.snr:.1f}")


if __name__ == "__main__":
    main()
