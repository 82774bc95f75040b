"""What a split leaks, measured from its windows. Across folds, each figure is the worst."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict

from bearingbench.protocols.corpus import Corpus, Fold, Windows
from bearingbench.protocols.errors import UserError
from bearingbench.protocols.schema import Protocol
from bearingbench.protocols.shortcuts import shortcut_scores

# What each kind of split says that it keeps apart.
CLAIMS = {
    "random": (),
    "time": ("samples",),
    "given": ("samples", "recordings"),
    "condition": ("samples", "recordings", "conditions"),
    "bearing": ("samples", "recordings", "bearings"),
}
MAX_EXAMPLE = 60  # characters; every record stores an audit


class Shared(BaseModel):
    """Of the groups under test, those that training or validation also draws on."""

    model_config = ConfigDict(frozen=True)

    count: int
    of: int
    example: str = ""


class Audit(BaseModel):
    model_config = ConfigDict(frozen=True)

    verdict: str
    folds: int
    windows: tuple[int, int, int]  # training, validation and test, in the first fold
    samples: float  # the share of test samples also in training or validation
    recordings: Shared
    conditions: Shared | None  # none where a recording names none
    bearings: Shared | None
    duplicates: int  # recordings with the samples of an earlier one
    duplicate_example: str
    train_imbalance: float  # windows of the largest class over those of the smallest
    test_imbalance: float
    untested_classes: int
    revolutions: tuple[float, float] | None  # fewest and most in a window
    shortcuts: dict[str, float]  # balanced test accuracy from one trivial feature
    chance: float


def audit(corpus: Corpus, folds: Sequence[Fold], protocol: Protocol) -> Audit:
    recordings = corpus.recordings
    firsts: dict[str, int] = {}
    originals = np.array([firsts.setdefault(each.digest, index) for index, each in enumerate(recordings)])
    copies = np.flatnonzero(originals != np.arange(len(recordings)))
    starts = np.array([each.start for each in recordings])
    samples = max(_shared_samples(fold, starts[originals] - starts) for fold in folds)
    shared = {
        "recordings": _shared(folds, [recordings[index].name for index in originals]),
        "conditions": _shared(folds, [each.condition for each in recordings]),
        "bearings": _shared(folds, [each.bearing for each in recordings]),
    }
    turns = [each.rpm / 60 * protocol.window / corpus.sample_rate for each in recordings if each.rpm]
    scores = defaultdict(list)
    for fold in folds:
        for feature, score in shortcut_scores(corpus, fold).items():
            scores[feature].append(score)
    tested = [len(np.unique(fold.test.labels)) for fold in folds]
    twins = [
        recordings[index].name[-MAX_EXAMPLE // 2 :]
        for copy in copies[:1]
        for index in (originals[copy], copy)
    ]
    return Audit.model_validate(
        shared
        | {
            "verdict": _verdict(samples, shared),
            "folds": len(folds),
            "windows": (len(folds[0].train), len(folds[0].validation), len(folds[0].test)),
            "samples": float(f"{samples:.4g}"),
            "duplicates": len(copies),
            "duplicate_example": " = ".join(twins),
            "train_imbalance": max(_imbalance(fold.train) for fold in folds),
            "test_imbalance": max(_imbalance(fold.test) for fold in folds),
            "untested_classes": len(corpus.classes) - min(tested),
            "revolutions": (round(min(turns), 2), round(max(turns), 2)) if turns else None,
            "shortcuts": {feature: round(float(np.mean(each)), 3) for feature, each in scores.items()},
            "chance": round(float(np.mean(1 / np.array(tested))), 3),
        }
    )


def require_claims(audit: Audit, protocol: Protocol) -> None:
    """Refuse a protocol that says it keeps apart what the audit finds on both sides."""
    faults = []
    for claim in dict.fromkeys(CLAIMS[protocol.split.kind] + protocol.split.claims):
        found = getattr(audit, claim)
        if found is None:
            faults.append(f"not every recording names its {claim.removesuffix('s')}")
        elif claim == "samples" and found:
            faults.append(f"{_percent(found)} of test samples are also in training or validation")
        elif claim != "samples" and found.count:
            faults.append(
                f"{found.count} of {found.of} test {claim} are on both sides, such as {found.example}"
            )
    if faults:
        fix = "Change the split or its claims."
        if audit.duplicates:
            fix = f"Remove the duplicate recordings ({audit.duplicate_example}), or change the split."
        raise UserError(
            f"{protocol.name} claims a separation that the audit refutes: {'; '.join(faults)}. {fix}"
        )


def describe(audit: Audit) -> list[tuple[str, str]]:
    """The audit in plain words, as rows of a table."""
    rows = [
        ("Verdict", audit.verdict),
        ("Folds", "1" if audit.folds == 1 else f"{audit.folds}; leaks and balance are the worst fold's"),
        ("Windows", "{:,} training, {:,} validation, {:,} test".format(*audit.windows)),
        ("Test samples also in training or validation", _percent(audit.samples)),
    ]
    for name in ("recordings", "conditions", "bearings"):
        shared = getattr(audit, name)
        rows.append(
            (f"Test {name} on both sides", f"{shared.count:,} of {shared.of:,}" if shared else "not known")
        )
    duplicates = f"{audit.duplicates:,}, such as {audit.duplicate_example}" if audit.duplicates else "none"
    balance = f"{audit.train_imbalance:g} to 1 in training, {audit.test_imbalance:g} to 1 in the test"
    if audit.untested_classes:
        balance += f"; {audit.untested_classes} class(es) have no test window"
    turns = " to ".join(f"{each:g}" for each in dict.fromkeys(audit.revolutions or ())) or "speed not known"
    if audit.revolutions and audit.revolutions[0] < 1:
        turns += "; a window under one revolution may hold no impact"
    rows += [
        ("Duplicate recordings", duplicates),
        ("Largest class to smallest", balance),
        ("Shaft revolutions in a window", turns),
    ]
    for feature, score in audit.shortcuts.items():
        note = "; standardised windows hide it from the models" if feature == "amplitude" else ""
        rows.append(
            (f"Balanced accuracy from {feature} alone", f"{score:.0%} (chance {audit.chance:.0%}){note}")
        )
    return rows


def _percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share * 100:.1f}".removesuffix(".0") + "%"


def _verdict(samples: float, shared: dict[str, Shared | None]) -> str:
    if samples:
        return f"leaks samples ({_percent(samples)} of test samples are also in training or validation)"
    both = [name for name, found in shared.items() if found and found.count]
    apart = ["samples", *(name for name, found in shared.items() if found and not found.count)]
    neither = " or ".join(filter(None, (", ".join(apart[:-1]), apart[-1])))
    if "recordings" in both:
        return "shares recordings but no samples"
    return f"shares no {neither}" + (", but the same bearings" if "bearings" in both else "")


def _runs(starts: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The stretches that windows cover, as sorted starts and stops."""
    starts = np.sort(starts)
    gaps = np.flatnonzero(np.diff(starts) > length)
    return starts[np.r_[0, gaps + 1]], starts[np.r_[gaps, -1]] + length


def _shared_samples(fold: Fold, shifts: np.ndarray) -> float:
    """`shifts` moves each duplicate recording onto its original, so that a renamed copy hides nothing."""
    train, validation, test = (
        part.starts + shifts[part.recordings] for part in (fold.train, fold.validation, fold.test)
    )

    def covered(*starts: np.ndarray) -> int:
        first, last = _runs(np.concatenate(starts), fold.test.length)
        return int((last - first).sum())

    return (covered(train, validation) + covered(test) - covered(train, validation, test)) / covered(test)


def _shared(folds: Sequence[Fold], groups: Sequence[str | None]) -> Shared | None:
    if None in groups:
        return None

    def among(*parts: Windows) -> set[str]:
        return {
            str(groups[index])
            for part in parts
            for index in np.flatnonzero(np.bincount(part.recordings)).tolist()
        }

    found = []
    for fold in folds:
        both = among(fold.test) & among(fold.train, fold.validation)
        found.append(
            Shared(count=len(both), of=len(among(fold.test)), example=min(both, default="")[-MAX_EXAMPLE:])
        )
    return max(found, key=lambda shared: shared.count / shared.of)


def _imbalance(windows: Windows) -> float:
    counts = np.bincount(windows.labels)
    return round(float(counts.max() / counts[counts > 0].min()), 1)
