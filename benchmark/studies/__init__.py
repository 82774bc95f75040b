"""Ablations, sensitivity studies and tuning."""
