"""The models that both papers compare against, one plain module a file."""
