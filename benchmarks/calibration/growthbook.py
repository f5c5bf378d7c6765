"""Holds the formula in `peers` to the real gbstats, which pins old libraries and so has an environment of its own."""

import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.calibration.peers import GBSTATS_SETTINGS, ONE_SIDED, Ratios, table_of
from benchmarks.calibration.traffic import Table, Traffic
from benchmarks.calibration.worlds import MARGINS

VERSION = "0.8.0"
_ENVIRONMENT = Path(__file__).parents[2] / "build" / f"gbstats-{VERSION}"
_PYTHON = _ENVIRONMENT / "bin" / "python"


def install() -> None:
    uv = Path(sys.executable).with_name("uv")
    if not _PYTHON.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, _ENVIRONMENT], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", _PYTHON, f"gbstats=={VERSION}"], check=True)


@np.errstate(divide="ignore", invalid="ignore")
def agreements(looks: Iterable[tuple[Traffic, int]]) -> list[bool]:
    """Return, for each guard and setting at each look, whether the formula gives the package's interval."""
    cases, ours = [], []
    for traffic, look in looks:
        for guard in MARGINS:
            table = table_of(traffic, guard)
            ratios = Ratios(table, guard)
            if ratios.enough[look]:
                cases.append({"arms": _arms(table, guard, look), "alpha": 2 * ONE_SIDED, "settings": GBSTATS_SETTINGS})
                for setting in GBSTATS_SETTINGS:
                    estimate, width = (each[look] for each in ratios.gbstats_bounds(*setting))
                    ours.append([estimate - width, estimate + width])
    command = [_PYTHON, "-I", Path(__file__).with_name("gbstats_call.py")]
    answer = subprocess.run(command, input=json.dumps(cases), stdout=subprocess.PIPE, text=True, check=True)
    theirs = [interval or [np.nan, np.nan] for case in json.loads(answer.stdout) for interval in case]
    return [np.allclose(*pair, rtol=1e-6, atol=1e-12, equal_nan=True) for pair in zip(ours, theirs, strict=True)]


def _arms(table: Table, guard: str, look: int) -> list[list[list[float]]]:
    arms, counted = [], np.arange(table.user.size) < table.counts[look]
    for arm in (counted & ~table.canary, counted & table.canary):
        totals, rows = np.bincount(table.user[arm], table.columns[guard][arm]), np.bincount(table.user[arm])
        arms.append([totals[rows > 0].tolist(), rows[rows > 0].tolist()])
    return arms
