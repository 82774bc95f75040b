"""The cache on a disk that takes no more."""

import errno
import os

import numpy as np
import pytest

from bearingbench.protocols.cache import cached
from bearingbench.protocols.errors import UserError


def failing(number):
    def parse(writer):
        np.ones(8).tofile(writer.folder / "0")
        raise OSError(number, os.strerror(number))

    return parse


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT, errno.EROFS])
def test_a_full_cache_is_named_and_keeps_no_samples(number, tmp_path, monkeypatch):
    monkeypatch.setenv("BEARINGBENCH_CACHE", str(tmp_path))
    with pytest.raises(UserError, match="Set BEARINGBENCH_CACHE") as raised:
        cached("key", failing(number))
    assert f"{tmp_path}: {os.strerror(number)}" in str(raised.value)
    assert not list(tmp_path.rglob("0"))


def test_a_fault_in_reading_is_not_blamed_on_the_cache():
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        cached("unreadable", failing(errno.EIO))
