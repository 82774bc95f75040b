"""Ablations, sensitivity studies and tuning. All plan their runs for the one runner. See docs/studies.md."""
