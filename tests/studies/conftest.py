from small_studies import plugin, write_study  # noqa: F401
