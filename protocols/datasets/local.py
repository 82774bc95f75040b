"""Finding a dataset's recordings in a copy that the user placed: flat, nested or renamed."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from bearingbench.base.errors import UserError
from bearingbench.base.hashing import file_sha256
from bearingbench.base.wording import listed
from bearingbench.protocols.datasets.base import Dataset, MissingData, RecordingSpec
from bearingbench.protocols.datasets.packaged import FOLDER
from bearingbench.protocols.datasets.registry import DATASETS
from bearingbench.protocols.loading.cache import cache_folder, file_states
from bearingbench.protocols.signals.reader import Signal

MOST_SEARCHED = 2000  # folders, where none has the dataset's name: --data may be a whole disk


def data_folder(data_dir: str | Path | None = None) -> Path:
    """The folder that holds one folder per dataset."""
    folder = data_dir or os.environ.get("BEARINGBENCH_DATA") or cache_folder() / "data"
    return Path(folder).expanduser().absolute()


@dataclass(frozen=True)
class RecordingFile:
    """The file that holds one recording."""

    dataset: Dataset
    spec: RecordingSpec
    paths: tuple[Path, ...]  # several only where differing files claim to be it
    verified: bool | None  # it has the published checksum; none where there is none

    def open(self) -> Signal:
        if len(self.paths) > 1:
            raise UserError(
                f"{' and '.join(map(str, self.paths))} differ, yet each is {self.spec.name}. Keep one."
            )
        signal = self.dataset.read(self.paths[0], self.spec)

        def blocks() -> Iterator[np.ndarray]:
            count = 0
            for block in signal.blocks:
                count += block.shape[1]
                yield block
            if self.spec.length not in (None, count):
                raise UserError(
                    f"{signal.path} holds {count:,} samples, not the {self.spec.length:,} of "
                    f"{self.spec.name}: it is cut off or another recording. Download it again."
                )

        return replace(signal, blocks=blocks())


class DatasetCopy:
    """What this computer holds of the recordings `specs`."""

    def __init__(self, dataset: Dataset, specs: Sequence[RecordingSpec], data_dir: Path | None) -> None:
        self.dataset, self.specs = dataset, specs
        self.folder = data_folder(data_dir)
        if dataset.download:
            self.folder = dataset_folder(dataset, self.folder)
            self.paths = candidate_files(dataset, self.folder)
        else:
            self.paths = list(filter(Path.is_file, (dataset.store or Path(spec.file) for spec in specs)))

    @property
    def state(self) -> object:
        """What changes whenever the samples may have."""
        identity = self.dataset.identity
        return list(map(identity, self.specs)) if identity else file_states(self.paths)

    @cached_property
    def files(self) -> dict[str, RecordingFile]:
        """Of the recordings that are here, by name."""
        if self.dataset.download:
            return locate(self.dataset, self.specs, self.paths)
        here = [spec for spec in self.specs if not spec.file or Path(spec.file).is_file()]
        return {spec.name: RecordingFile(self.dataset, spec, (Path(spec.file),), None) for spec in here}

    @property
    def missing(self) -> list[str]:
        return [spec.own_name for spec in self.specs if spec.name not in self.files]

    def lacks(self) -> UserError:
        missing = self.missing
        if not self.dataset.download:
            return UserError(
                f"The manifest names files that do not exist: {listed(missing, 10)}. "
                f"Paths are relative to the manifest's folder."
            )
        which = f": {listed(missing)}" * (len(missing) < len(self.specs))
        return MissingData(
            f"{self.folder} lacks {len(missing):,} of {len(self.specs):,} recordings{which}. "
            f"Run 'bearingbench data fetch {self.dataset.name}', put copies from {self.dataset.homepage} "
            f"there, or point --data at your copy."
        )


def dataset_folder(dataset: Dataset, data_dir: Path) -> Path:
    """The folder with the dataset's name, in any case, or else the one in which its recordings lie."""
    folders = [data_dir / dataset.folder_name, *sorted(data_dir.glob("*")), data_dir]
    named = next(
        (path for path in folders if path.name.lower() == dataset.folder_name and path.is_dir()), folders[0]
    )
    if candidate_files(dataset, named):
        return named
    copies = locate(dataset, dataset.specs(), candidate_files(dataset, data_dir, MOST_SEARCHED)).values()
    if not any(map(_is_usable, copies)):  # a name alone proves nothing: a user's own file may be 105.mat
        return named
    roots = [
        path.parents[copy.spec.file.count("/")] if path.match(copy.spec.file) else path.parent
        for copy in copies
        for path in copy.paths
    ]
    shared = Path(os.path.commonpath(roots))
    return shared if shared.is_relative_to(data_dir) else data_dir


def _is_usable(copy: RecordingFile) -> bool:
    try:
        return copy.verified or bool(copy.open().read().size)
    except UserError:
        return False


def candidate_files(dataset: Dataset, folder: Path, most_folders: int | None = None) -> list[Path]:
    suffix = Path(dataset.specs()[0].file).suffix
    others = {FOLDER, *(other.folder_name for other in DATASETS.values())} - {dataset.folder_name}
    files, seen = [], set()
    for parent, folders, names in islice(os.walk(folder, followlinks=True), most_folders):
        here = Path(parent)
        # Hidden folders hold unfinished downloads, and a link may lead in a circle.
        wanted = sorted(name for name in folders if not name.startswith(".") and name.lower() not in others)
        folders[:] = [] if here.resolve() in seen else wanted
        seen.add(here.resolve())
        files += [here / name for name in names if name.lower().endswith(suffix) and not name.startswith(".")]
    return sorted(path for path in files if path.is_file())


def locate(
    dataset: Dataset, specs: Sequence[RecordingSpec], files: Sequence[Path]
) -> dict[str, RecordingFile]:
    """Each recording's file: by its published checksum, else its name, else the variable inside it."""
    hashed = cache(file_sha256)
    by_size, by_name = defaultdict(list), defaultdict(list)
    for path in files:
        by_size[path.stat().st_size].append(path)
        for name in _names(path):
            by_name[name].append(path)
    known = {spec.name.lower(): spec for spec in dataset.specs()}
    published = {checksum[1] for spec in known.values() if (checksum := dataset.checksum(spec.file))}

    @cache
    def by_variable() -> dict[str, list[Path]]:
        holders = defaultdict(list)
        for path in files:
            if dataset.named_inside and known.keys().isdisjoint(_names(path)):
                for name in _variables(path):
                    holders[name].append(path)
        return holders

    found = {}
    for spec in specs:
        checksum = dataset.checksum(spec.file)
        intact = [path for path in by_size[checksum[0]] if hashed(path) == checksum[1]] if checksum else []
        # A file with another recording's checksum is that recording, whatever it is called.
        named = [
            path for path in by_name[spec.own_name.lower()] if not (published and hashed(path) in published)
        ]
        paths = intact or named
        if not paths:
            paths = [
                path for name in (*spec.channels, Path(spec.own_name).stem) for path in by_variable()[name]
            ]
            paths = [path for path in paths if hashed(path) not in published]
        if len(paths) > 1:
            paths = list({hashed(path): path for path in reversed(paths)}.values())
        if paths:
            found[spec.name] = RecordingFile(dataset, spec, tuple(paths), bool(intact) if checksum else None)
    return found


def _names(path: Path) -> set[str]:
    """What a file may be called in its dataset: mirrors add prefixes, and flat copies fold the folder in."""
    name = path.name.lower()
    endings = {name, *(name[mark.end() :] for mark in re.finditer(r"[_ -]", name))}
    folded = {re.sub(r"[_ -](?=[^_ -]*$)", "/", ending) for ending in endings}
    return {f"{path.parent.name.lower()}/{name}", *endings, *folded}


def _variables(path: Path) -> list[str]:
    from scipy.io import whosmat

    try:
        return [name for name, _, _ in whosmat(path)]
    except Exception:  # an unreadable file under an unknown name is not one of the dataset's
        return []
