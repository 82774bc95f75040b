"""The models that can be run."""
