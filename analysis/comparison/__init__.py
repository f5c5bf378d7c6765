"""Compares a canary with its control. Start at `compare.py`, which takes these four steps.

1. Read: `samples`, `columns` and `segment_values` turn the two versions' settled rows into arrays.
2. Warn: `warnings/` finds the reasons not to trust those samples.
3. Test: `run_tests` keeps to what both versions report (`one_sided_signals`, `missing_signals`), fits the margins
   (`guards`, `completion`), and measures each metric (`measurements`, `metric_tests`) in total and in `segments`.
4. Decide: `verdict` gives the verdict and its reason.

`options` is the input and `report` is the output. `guard_ranking` and `next_steps` help to present a report.
"""
