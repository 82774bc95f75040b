"""Planning runs and getting them done."""
