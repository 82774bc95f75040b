"""The SQLite files that MLflow and Optuna keep beside the records."""

import gzip
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from bearingbench.base.errors import UserError
from bearingbench.base.files import write_atomically
from bearingbench.protocols.loading.cache import cache_folder


def sqlite_uri(path: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(path.resolve())).render_as_string()


def empty_database(library: ModuleType, create_tables: Callable[[str], object]) -> bytes:
    """The content of a library's new database, which is slow to make and so is cached.

    It is made aside, because neither library can open a database whose creation was interrupted.
    """
    cached = cache_folder() / "databases" / f"{library.__name__}-{library.__version__}.db.gz"
    with suppress(OSError, EOFError, zlib.error):  # gzip's checksum finds any damage
        if content := gzip.decompress(cached.read_bytes()):
            return content
    with tempfile.TemporaryDirectory() as folder:
        new = Path(folder, "new.db")
        create_tables(sqlite_uri(new))
        content = new.read_bytes()
    with suppress(UserError):  # the cache may be read-only
        write_atomically(cached, gzip.compress(content))
    return content
