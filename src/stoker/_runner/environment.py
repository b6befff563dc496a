"""The environment of a task."""

from __future__ import annotations

from collections.abc import Mapping

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
    "JULIA_NUM_THREADS",
    "GOMAXPROCS",
)


def task_environment(inherited: Mapping[str, str], threads: int, changes: Mapping[str, str | None]) -> dict[str, str]:
    """In `changes`, None removes a variable."""
    # Unbuffered, a Python job's log can be followed, and holds its last words if it is killed.
    merged = {"PYTHONUNBUFFERED": "1", **inherited, **dict.fromkeys(THREAD_VARIABLES, str(threads)), **changes}
    return {name: value for name, value in merged.items() if value is not None}
