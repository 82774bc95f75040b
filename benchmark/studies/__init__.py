"""Ablations, sensitivity studies and tuning. All plan their runs for the one runner. See docs/studies.md."""

DEFAULT_TRIALS = 20  # of `tune`
