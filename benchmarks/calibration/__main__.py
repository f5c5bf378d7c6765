"""Runs the calibration, as `python -m benchmarks.calibration`."""

from benchmarks.calibration.command import main

if __name__ == "__main__":
    main()
