"""Parameters, operations and latency."""
