"""Mamba's selective scan."""

from bearingbench.proposed.scan.dispatch import forget_backend, last_backend, selective_scan

__all__ = ["forget_backend", "last_backend", "selective_scan"]
