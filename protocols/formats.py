"""What each signal format holds, read through its own library."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bearingbench.protocols.errors import UserError

BLOCK = 2**18  # samples read at a time
HEAD = 4096  # samples that show whether a column is a clock
MIN_SAMPLES = 16  # shorter variables are settings, such as a speed
MAX_CHANNELS = 256


@dataclass(frozen=True)
class Contents:
    """A file's columns. Those without a name are numbered from 1."""

    heads: dict[str, np.ndarray]  # the first samples of each
    read: Callable[[Sequence[str]], Iterator[np.ndarray]]  # blocks of (chosen columns, n)
    rates: Mapping[str, float | None] = field(default_factory=dict)
    is_table: bool = False

    def sample_rate(self, chosen: Sequence[str]) -> float | None:
        rates = {self.rates.get(name) for name in chosen}
        if len(rates) > 1:
            raise UserError(f"Channels {', '.join(chosen)} differ in rate. Choose channels of one rate.")
        return rates.pop()


def _from_arrays(arrays: Mapping[str, Any], rates: Mapping[str, float | None] | None = None) -> Contents:
    """The columns of arrays that may still be on disk. An array's longest axis is time."""
    columns: dict[str, tuple[Any, int, list[int]]] = {}  # array, time axis, position on the other axes
    for name, array in arrays.items():
        shape = array.shape if hasattr(array, "shape") else (len(array),)
        if array.dtype.kind not in "iuf" or max(shape or [0]) < MIN_SAMPLES or 0 in shape:
            continue
        axis = int(np.argmax(shape))
        across = (*shape[:axis], 1, *shape[axis + 1 :])
        if np.prod(across) > MAX_CHANNELS:
            continue
        for number, position in enumerate(np.ndindex(across), start=1):
            suffix = str(number) if np.prod(across) > 1 or not name else ""
            columns[":".join(filter(None, (name, suffix)))] = array, axis, list(position)
    if not columns:
        raise UserError(
            f"It holds no real array of at least {MIN_SAMPLES} samples and at most {MAX_CHANNELS} channels, "
            "so it is too short or no signal. Save one continuous recording a file."
        )

    def piece(name: str, start: int, count: int) -> np.ndarray:
        array, axis, position = columns[name]
        index = (*position[:axis], slice(start, start + count), *position[axis + 1 :])
        return np.asarray(array[index if len(index) > 1 else index[0]])

    def read(chosen: Sequence[str]) -> Iterator[np.ndarray]:
        arrays = [columns[name] for name in chosen]
        lengths = {array.shape[axis] if axis else len(array) for array, axis, _ in arrays}
        if len(lengths) > 1:
            raise UserError(
                f"Channels {', '.join(chosen)} differ in length. Choose channels recorded together."
            )
        for start in range(0, lengths.pop(), BLOCK):
            yield np.stack([piece(name, start, BLOCK) for name in chosen])

    return Contents({name: piece(name, 0, HEAD) for name in columns}, read, rates or {})


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays in MATLAB structs, named as in MATLAB: run.x, or runs(2).x."""
    if isinstance(value, Mapping):
        for key in value:
            if not key.startswith(("__", "#")):
                yield from _flattened(value[key], f"{name}.{key}".lstrip("."))
    elif isinstance(value, list) or (getattr(value, "dtype", None) == "O" and isinstance(value, np.ndarray)):
        for number, each in enumerate(value if isinstance(value, list) else value.flat, start=1):
            yield from _flattened(each, f"{name}({number})")
    elif hasattr(value, "dtype") and getattr(value, "attrs", {}).get("MATLAB_class") not in (
        b"char",
        b"logical",
    ):
        yield name, value


def _mat(path: Path) -> Contents:
    from scipy.io import loadmat, matlab

    if matlab.matfile_version(path)[0] == 2:  # v7.3, which is HDF5
        import h5py

        return _from_arrays(dict(_flattened(h5py.File(path))))
    return _from_arrays(dict(_flattened(loadmat(path, simplify_cells=True))))


def _npy(path: Path) -> Contents:
    array = np.lib.format.open_memmap(path, mode="r")  # refuses pickled objects
    return _from_arrays({name: array[name] for name in array.dtype.names or ()} or {"": array})


def _tdms(path: Path) -> Contents:
    from nptdms import TdmsFile

    file = TdmsFile.open(path)
    if file.file_status.incomplete_final_segment:
        raise UserError("It is cut off. Copy it again.")
    found = [channel for group in file.groups() for channel in group.channels()]
    unique = len({channel.name for channel in found}) == len(found)
    channels = {each.name if unique else f"{each.group_name}/{each.name}": each for each in found}
    steps = {name: each.properties.get("wf_increment") for name, each in channels.items()}
    # LabVIEW writes a step of one second where it was given none.
    return _from_arrays(
        channels, {name: round(1 / s, 6) if s and s != 1 else None for name, s in steps.items()}
    )


def _wav(path: Path) -> Contents:
    import soundfile

    info = soundfile.info(path)
    # libsndfile only logs that a file is cut off. Live recorders declare 2 GiB or more.
    short = re.search(r"data : (\d+) \(should be (\d+)\)", info.extra_info)
    if short and int(short[2]) < int(short[1]) < 0x7FFF0000:
        raise UserError("It is cut off. Copy it again.")
    names = [str(number + 1) for number in range(info.channels)]
    head, _ = soundfile.read(path, frames=HEAD, always_2d=True)

    def read(chosen: Sequence[str]) -> Iterator[np.ndarray]:
        for block in soundfile.blocks(path, blocksize=BLOCK, always_2d=True):
            yield block.T[[names.index(name) for name in chosen]]

    return Contents(dict(zip(names, head.T, strict=True)), read, dict.fromkeys(names, float(info.samplerate)))


def _text(path: Path) -> Contents:
    from bearingbench.protocols.text_signals import NumberTable

    table = NumberTable(path)
    return Contents(table.heads, lambda chosen: table.read(chosen, BLOCK), is_table=True)


READERS = {
    ".mat": _mat,
    ".csv": _text,
    ".tsv": _text,
    ".txt": _text,
    ".npy": _npy,
    ".wav": _wav,
    ".tdms": _tdms,
}
