"""Mamba's selective scan."""

from bearingbench.proposed.scan.dispatch import forget_backend, gated_scan, last_backend, selective_scan

__all__ = ["forget_backend", "gated_scan", "last_backend", "selective_scan"]
