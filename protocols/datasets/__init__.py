"""The public datasets, one declaration each."""
