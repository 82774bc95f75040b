"""Recordings before they are read, and a protocol's choice among them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from bearingbench.protocols.errors import UserError, unknown_name
from bearingbench.protocols.schema import Data


@dataclass(frozen=True)
class Source:
    """One row of a dataset's declaration or of a manifest."""

    name: str
    label: str
    file: str  # below the dataset's folder; absolute in a manifest
    sample_rate: float | None  # none: the file states it
    channels: tuple[str, ...] = ()
    bearing: str | None = None
    condition: str | None = None
    rpm: float | None = None
    part: str | None = None  # train, validation or test, in the user's own split
    length: int | None = None  # in samples, where it is published


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts 900 before 1200."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))]


def picked(patterns: Iterable[str], tags: Sequence[tuple[str | None, ...]]) -> set[int]:
    """The recordings that have a tag matching any pattern. A pattern that picks none is a mistake."""
    holders = defaultdict(set)
    for index, own in enumerate(tags):
        for tag in filter(None, own):
            holders[tag].add(index)
    chosen: set[int] = set()
    for pattern in patterns:
        matches = [tag for tag in holders if tag == pattern or fnmatchcase(tag, pattern)]
        if not matches:
            groups = {tag for own in tags for tag in own[1:] if tag}
            raise unknown_name("recording, label, bearing or condition", pattern, groups)
        chosen = chosen.union(*(holders[tag] for tag in matches))
    return chosen


def select(sources: Sequence[Source], data: Data) -> tuple[list[Source], tuple[str, ...]]:
    """The sources that `data` keeps, under its class names, and those classes in order."""
    tags = [(each.name, each.label, each.bearing, each.condition) for each in sources]
    kept = picked(data.include or ["*"], tags) - picked(data.exclude, tags)
    labels = {} if data.classes else {index: sources[index].label for index in kept}
    for name, patterns in data.classes.items():
        for index in sorted(picked(patterns, tags) & kept):
            if labels.setdefault(index, name) != name:
                raise UserError(
                    f"{sources[index].name} is in both class {labels[index]!r} and class {name!r}. "
                    "Narrow the patterns under [data.classes]."
                )
    chosen = [replace(sources[index], label=labels[index]) for index in sorted(labels)]
    if data.last:
        runs = defaultdict(list)
        for each in chosen:
            runs[each.bearing or each.label].append(each)
        last = {each for run in runs.values() for each in run[-data.last :]}
        chosen = [each for each in chosen if each in last]
    classes = tuple(data.classes or sorted({each.label for each in chosen}, key=natural_order))
    if len(classes) < 2:
        found = f"only the class {classes[0]!r}" if classes else "no recordings"
        raise UserError(
            f"{data.manifest or data.dataset} gives {found}. Diagnosis needs two classes or more."
        )
    return chosen, classes
