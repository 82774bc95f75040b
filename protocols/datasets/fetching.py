"""Downloading a dataset's files. One reaches its place only when it is whole and checked."""

import shutil
import subprocess
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import pooch
from filelock import FileLock
from remotezip import RemoteZip
from tqdm import tqdm

from bearingbench.protocols.datasets.base import Dataset
from bearingbench.protocols.datasets.locating import Copy, sha256
from bearingbench.protocols.errors import UserError
from bearingbench.protocols.sources import Source

RETRIES = 2
MAX_FAILURES = 3  # after so many the host is taken to be down
TIMEOUT_SECONDS = 60
HEADERS = {"User-Agent": "bearingbench"}  # Mendeley is reported to refuse the default of requests


def fetch(dataset: Dataset, sources: Sequence[Source], folder: Path) -> None:
    """Download `sources` into the dataset's `folder`, and name every download that failed."""
    groups = defaultdict(list)  # the recordings of one download
    for source in sources:
        groups[dataset.download(source).urls].append(source)
    if any(_file_name(urls[0]).endswith(".rar") for urls in groups) and not shutil.which("bsdtar"):
        raise UserError(
            f"{dataset.name} comes as RAR archives, and unpacking them needs bsdtar. Install it (Debian and "
            f"Ubuntu: libarchive-tools; conda: libarchive), or unpack them yourself into {folder}."
        )
    pooch.get_logger().setLevel("WARNING")
    scratch = folder / ".download"
    folder.mkdir(parents=True, exist_ok=True)
    failures = []
    with FileLock(folder / ".lock"):
        for urls, group in groups.items():
            reasons = []
            for url in urls:
                shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir()
                try:
                    for source, path in _receive(dataset, url, group, scratch):
                        _place(dataset, source, path, folder / source.file)
                    break
                except Exception as error:  # the network and each archive format have their own
                    reasons.append(f"{url}: {error}")
                finally:
                    shutil.rmtree(scratch)
            else:
                more = f" and {len(group) - 1} more" if len(group) > 1 else ""
                failures.append(f"{group[0].name}{more}, from " + "; from ".join(reasons))
                if len(failures) == MAX_FAILURES:
                    break
    if failures:
        raise UserError(
            "These could not be downloaded:\n  "
            + "\n  ".join(failures)
            + "\nThe same command fetches what is "
            f"still missing. Or take the files from {dataset.homepage} and put them, unpacked, in {folder}."
        )


def _file_name(url: str) -> str:
    return PurePosixPath(urlsplit(url).path).name


def _receive(dataset: Dataset, url: str, group: list[Source], scratch: Path) -> Iterator[tuple[Source, Path]]:
    members = {source: str(dataset.download(source).member) for source in group}
    first = dataset.download(group[0])
    if first.by_range:
        yield from _read_remote_zip(url, members, scratch)
        return
    name = _file_name(url)
    path = _download(url, scratch / name, dataset.checksum(name))
    if first.member is None:
        yield group[0], path
    elif name.endswith(".rar"):
        yield from _unpack_rar(path, members, scratch)
    else:
        with zipfile.ZipFile(path) as archive:
            yield from _unpack_zip(archive, members, scratch)


def _download(url: str, path: Path, checksum: tuple[int, str] | None) -> Path:
    registry = {path.name: f"sha256:{checksum[1]}" if checksum else None}
    store = pooch.Pooch(path.parent, "", registry, urls={path.name: url}, retry_if_failed=RETRIES)
    with tqdm(
        desc=path.name, total=checksum[0] if checksum else 1, unit="B", unit_scale=True, disable=None
    ) as bar:
        downloader = pooch.HTTPDownloader(
            progressbar=bar, chunk_size=2**16, headers=HEADERS, timeout=TIMEOUT_SECONDS
        )
        try:
            return Path(store.fetch(path.name, downloader=downloader))
        except ValueError as error:
            if "does not match the known hash" not in str(error):
                raise
            raise UserError(
                "the reply lacks the published checksum: it is cut off, a web page or another file"
            ) from error


def _read_remote_zip(url: str, members: dict[Source, str], scratch: Path) -> Iterator[tuple[Source, Path]]:
    left = dict(members)
    for retries_left in range(RETRIES, -1, -1):
        try:
            with RemoteZip(url, headers=HEADERS, timeout=TIMEOUT_SECONDS) as archive:
                for source, path in _unpack_zip(archive, dict(left), scratch):
                    yield source, path
                    del left[source]
            return
        except Exception:
            if not retries_left:
                raise


def _unpack_zip(
    archive: zipfile.ZipFile, members: dict[Source, str], scratch: Path
) -> Iterator[tuple[Source, Path]]:
    """No path from the archive is used for writing, so nothing lands elsewhere. zipfile checks each CRC."""
    names = archive.namelist()
    for source, member in tqdm(members.items(), unit="file", disable=None):
        name = next((name for name in names if f"/{name}".endswith(f"/{member}")), None)
        if name is None:
            raise UserError(f"the archive lacks {member}")
        path = scratch / Path(source.file).name
        with archive.open(name) as packed, path.open("wb") as file:
            shutil.copyfileobj(packed, file, 2**20)
        yield source, path


def _unpack_rar(archive: Path, members: dict[Source, str], scratch: Path) -> Iterator[tuple[Source, Path]]:
    """Only the members that the dataset declares are unpacked."""
    command = ["bsdtar", "-x", "-f", str(archive), "-C", str(scratch), "--", *members.values()]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise UserError(f"bsdtar cannot unpack it: {done.stderr.strip()[:300]}")
    for source, member in members.items():
        if (scratch / member).resolve() != scratch.resolve() / member:
            raise UserError(f"{member} is a link in the archive")
        yield source, scratch / member


def _place(dataset: Dataset, source: Source, path: Path, destination: Path) -> None:
    if checksum := dataset.checksum(source.file):
        if sha256(path) != checksum[1]:
            raise UserError(f"{source.name} lacks the published checksum")
    else:
        Copy(dataset, source, (path,), None).open().read()
    destination.parent.mkdir(parents=True, exist_ok=True)
    aside = destination
    while aside.exists():  # what the user put there is kept
        aside = aside.with_name(f"{aside.name}.replaced")
    if aside != destination:
        destination.rename(aside)
    path.rename(destination)
