"""The example's search finds what was planted and nothing else, and its report notices when that is not so."""

import importlib
import json
import math
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "drift_search"
BATCH = tomllib.loads((EXAMPLE / "batch.toml").read_text())
GPU, CPU = BATCH["variant"]
BUSY, QUIET = 7, 5  # observations with three signals (rising and falling), and with none

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(EXAMPLE)
    dedoppler = importlib.import_module("dedoppler")
    telescope = importlib.import_module("telescope")


def run_job(variant, observation, folder):
    """Run a variant's command in a directory that holds only the batch's files."""
    for name in BATCH["files"]:
        shutil.copy(EXAMPLE / name, folder)
    arguments = [word.format(observation=observation) for word in variant["command"][1:]]
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=env, capture_output=True, text=True)


def run_report(folder, results):
    for observation, hits in results.items():
        job = folder / f"observation={observation}"
        job.mkdir()
        (job / "result.json").write_text(json.dumps({"hits": hits}))
    return subprocess.run([sys.executable, EXAMPLE / "report.py", folder], capture_output=True, text=True)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    done = run_job(CPU, BUSY, folder)
    assert done.returncode == 0, done.stderr
    [output] = BATCH["outputs"]
    return json.loads((folder / output).read_text())["hits"], done.stdout


def test_a_job_finds_and_prints_what_was_planted(job):
    hits, stdout = job
    signals = telescope.planted(BUSY)
    assert {signal.drift_hz_s > 0 for signal in signals} == {True, False}
    for hit, signal in zip(hits, signals, strict=True):
        assert hit["frequency_hz"] == pytest.approx(signal.frequency_hz, abs=2)
        assert hit["drift_hz_s"] == pytest.approx(signal.drift_hz_s, abs=0.01)
        assert 0.4 * signal.snr < hit["snr"] < signal.snr
        assert f"{hit['frequency_hz'] / 1e6:.6f} MHz" in stdout


def test_the_same_noise_without_the_signals_gives_no_hit():
    noise = telescope.record(BUSY, signals=[])
    assert dedoppler.find_signals(np, noise, telescope.SAMPLE_RATE_HZ, telescope.CENTRE_HZ) == []


def test_the_signals_are_invisible_without_dedrifting():
    voltages = telescope.record(BUSY, telescope.planted(BUSY))
    power = dedoppler.channelise(np, voltages, telescope.SAMPLE_RATE_HZ)
    spectra, channels = power.shape
    # Each simpler search tries fewer tracks, so it gets its own threshold for the same false-alarm rate.
    assert power.max() < math.log(power.size / dedoppler.FALSE_ALARM_RATE)
    zero_drift_snr = (power.sum(axis=0) - spectra) / math.sqrt(spectra)
    assert zero_drift_snr.std() == pytest.approx(1, abs=0.02)
    assert zero_drift_snr.max() < dedoppler.threshold(spectra, tracks=channels)


def test_each_track_of_the_tree_stays_within_a_channel_of_a_straight_line():
    spectra, channels, lit = 16, 64, 32
    for second in range(spectra):
        power = np.zeros((spectra, channels))
        power[second, lit] = 1
        drifts, starts = np.nonzero(dedoppler.taylor_tree(np, power))
        assert drifts.tolist() == list(range(spectra))
        assert np.abs(starts + drifts * second / (spectra - 1) - lit).max() < 1


def test_the_threshold_gives_the_stated_false_alarm_rate():
    spectra, tracks = 256, 511 * 32_768
    total = spectra + dedoppler.threshold(spectra, tracks) * math.sqrt(spectra)
    exact_tail = sum(math.exp(k * math.log(total) - total - math.lgamma(k + 1)) for k in range(spectra))
    assert 0.8 < tracks * exact_tail / dedoppler.FALSE_ALARM_RATE <= 1


def test_the_gpu_variant_fails_clearly_without_cupy(tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('not installed')")  # hides a real CuPy too
    done = run_job(GPU, BUSY, tmp_path)
    assert done.returncode == 1
    assert "--gpu needs CuPy" in done.stderr
    assert not (tmp_path / "result.json").exists()


def test_the_report_accepts_a_right_result(job, tmp_path):
    hits, _ = job
    done = run_report(tmp_path, {BUSY: hits, QUIET: []})
    assert done.returncode == 0, done.stderr
    assert "Observations: 2. Planted signals found: 3 of 3. False hits: 0." in done.stdout


@pytest.mark.parametrize(
    ("spoil", "summary"),
    [
        (lambda hits: {BUSY: hits[1:]}, "2 of 3. False hits: 0."),
        (lambda hits: {BUSY: [*hits, hits[0]]}, "3 of 3. False hits: 1."),
        (lambda hits: {BUSY: hits, QUIET: hits[:1]}, "3 of 3. False hits: 1."),
        (lambda hits: {BUSY: [hit | {"drift_hz_s": 0} for hit in hits]}, "0 of 3. False hits: 3."),
        (lambda hits: {BUSY: [hit | {"frequency_hz": hit["frequency_hz"] + 9} for hit in hits]}, "0 of 3."),
    ],
    ids=["missed", "reported twice", "false", "wrong drift", "wrong frequency"],
)
def test_the_report_fails_on_a_wrong_result(job, tmp_path, spoil, summary):
    hits, _ = job
    done = run_report(tmp_path, spoil(hits))
    assert done.returncode == 1
    assert summary in done.stdout


def test_the_report_fails_without_results(tmp_path):
    done = run_report(tmp_path, {})
    assert done.returncode == 1
    assert "No results" in done.stderr


def test_the_report_fails_on_a_job_without_its_output(tmp_path):
    (tmp_path / f"observation={BUSY}").mkdir()
    done = run_report(tmp_path, {QUIET: []})
    assert done.returncode == 1
    assert f"Cannot read {tmp_path}/observation={BUSY}/result.json" in done.stderr
