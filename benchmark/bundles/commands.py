"""The protocol files, study files and commands that give a bundle's runs, worked out from the records."""

import copy
import json
import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tomli_w
from more_itertools import map_reduce, unique_everseen

from bearingbench.base.wording import slug
from bearingbench.bundles.archive import BundledPlugin
from bearingbench.bundles.data import manifest_name, manifest_sections
from bearingbench.bundles.plugins import code_of
from bearingbench.plugins.loading import SAVED_FOLDER
from bearingbench.protocols.schema import CLEAN
from bearingbench.records.schema import PLAIN, RunRecord, StudyRecord, Variant
from bearingbench.zoo.catalog import BUILT_IN
from bearingbench.zoo.options import options_today

DEFAULT_RATES = {entry.name: entry.learning_rate for entry in BUILT_IN}
TOO_OLD = "# Its record is too old to hold the design: these are the values tried, without the defaults.\n"


def _without_none(fields: Any) -> Any:
    if isinstance(fields, dict):
        return {key: _without_none(value) for key, value in fields.items() if value is not None}
    return [*map(_without_none, fields)] if isinstance(fields, list) else fields


def _snrs(runs: Iterable[RunRecord], kind: str) -> str:
    scores = (score for run in runs for score in run.evaluations + run.validation_scores)
    snrs = sorted({score.snr_db for score in scores if score.noise == kind}, reverse=True)
    return ",".join("clean" if snr == CLEAN else f"{snr:.12g}" for snr in snrs)


def _settings(run: RunRecord, with_rate: bool = True) -> list[str]:
    """The rate is among them where a built-in model's default has changed since."""
    spec = run.spec
    options = options_today(spec.model, spec.model_version, spec.options)
    usual = spec.setting.recipe.learning_rate or DEFAULT_RATES.get(spec.model, spec.learning_rate)
    if with_rate and spec.learning_rate != usual:
        options["learning_rate"] = spec.learning_rate
    return [f"--set={spec.model}.{name}={json.dumps(value)}" for name, value in options.items()]


class Commands:
    """`lines` are to be typed in the unpacked bundle, and name its `files`."""

    def __init__(
        self, runs: Sequence[RunRecord], studies: Sequence[StudyRecord], plugins: Sequence[BundledPlugin]
    ) -> None:
        self.files: dict[str, bytes] = {}
        self.lines: list[str] = []
        self._runs = {run.id: run for run in runs if run.status == "finished"}
        self._entries = {plugin.version: plugin.entries for plugin in plugins}
        in_studies = {run_id for study in studies for variant in study.variants for run_id in variant.runs}
        tested = [run for run in self._runs.values() if not run.spec.trial]
        untuned = (run for run in tested if not run.spec.tuned_trials)
        self._add_leaderboards([run for run in untuned if run.entered or run.id not in in_studies])
        for study in studies:
            if study.kind != "tuning" and (reference := self._runs_of(study.variants[:1])):
                self._add_study(study, reference)
        tuned = (run for run in tested if run.spec.tuned_trials)
        firsts = [self._runs_of(study.variants[:1]) for study in studies if study.kind == "tuning"]
        for winners in map_reduce(tuned, lambda run: (*self._search(run), run.spec.tuned_trials)).values():
            self._add_tuning(winners, [own for own in firsts if own])
        self.lines = list(unique_everseen(self.lines))

    @staticmethod
    def _search(run: RunRecord) -> tuple[str, ...]:
        spec = run.spec
        return spec.setting.digest(), spec.model, spec.model_version, spec.method, spec.precision

    def _runs_of(self, variants: Iterable[Variant]) -> list[RunRecord]:
        return [self._runs[run_id] for variant in variants for run_id in variant.runs if run_id in self._runs]

    def _file(self, folder: str, title: str, text: str) -> str:
        """The name of a file with this text, which is added unless it is there."""
        name, number = f"{folder}/{slug(title)}.toml", 1
        while self.files.setdefault(name, text.encode()) != text.encode():
            name = f"{folder}/{slug(title)}-{(number := number + 1)}.toml"
        return name

    def _protocol(self, run: RunRecord) -> str:
        asked_by_commands = ("seeds", "test_noise", "models")
        fields = {
            key: own for key, own in copy.deepcopy(run.protocol).items() if key not in asked_by_commands
        }
        for section in manifest_sections(fields):
            section["manifest"] = f"../{manifest_name(run, section['manifest'])}"
        return self._file("protocols", fields["name"], tomli_w.dumps(_without_none(fields)))

    def _flags(self, runs: Sequence[RunRecord], kind: str = "") -> list[str]:
        first = runs[0]
        kind = kind or first.protocol["test_noise"]["kind"]
        met = kind + first.spec.setting.train_noise.kind
        versions = [code.version for code in code_of(first) if code.kind != "noise" or code.version in met]
        return [
            f"--seeds={max(run.spec.seed for run in runs) + 1}",
            f"--noise={kind}",
            f"--snr={_snrs(runs, kind)}",
            f"--precision={first.spec.precision}",
            f"--threads={first.environment.threads if first.environment else 1}",
            *[f"--method={first.spec.method}"] * (first.spec.method != PLAIN),
            *["--allow-partial"] * bool(first.data.missing),
            *(f"--plugin={SAVED_FOLDER}/{own}/{name}" for own in versions for name in self._entries[own]),
        ]

    def _add(self, *arguments: str) -> None:
        self.lines.append(shlex.join(["bearingbench", *arguments]))

    def _add_leaderboards(self, runs: Sequence[RunRecord]) -> None:
        models: dict[tuple[str, ...], list[str]] = {}
        for own in map_reduce(runs, lambda run: run.spec.configuration()).values():
            for kind in sorted({score.noise for run in own for score in run.evaluations}):
                arguments = (self._protocol(own[0]), *self._flags(own, kind), *_settings(own[0]))
                models.setdefault(arguments, []).append(own[0].spec.model)
        for (protocol, *flags), names in sorted(models.items()):
            self._add("run", protocol, f"--models={','.join(sorted(names))}", *flags)

    def _add_tuning(self, winners: Sequence[RunRecord], first_trials: Sequence[Sequence[RunRecord]]) -> None:
        first = winners[0]
        alike = (own[0] for own in first_trials if self._search(own[0]) == self._search(first))
        fixed = [_settings(trial, with_rate=False) for trial in alike]
        arguments = (self._protocol(first), f"--models={first.spec.model}", *self._flags(winners))
        for settings in fixed or [[]]:
            self._add("tune", *arguments, f"--trials={first.spec.tuned_trials}", *settings)

    def _add_study(self, study: StudyRecord, reference: Sequence[RunRecord]) -> None:
        first, is_ablation = reference[0], study.kind == "ablation"
        fields = {
            "name": study.name if is_ablation else study.name.partition(" for fold ")[0],
            "description": re.sub(r"(^|\. )Reference: .*", "", study.description),
            "protocol": f"../{self._protocol(first)}",
            **(_ablation(study) if is_ablation else _sensitivity(study)),
        }
        try:
            text = TOO_OLD * (study.kind == "search" and not study.space) + tomli_w.dumps(fields)
        except TypeError:
            self.lines.append(f"# {study.name!r} tries None, which a study file cannot say.")
            return
        file = self._file("studies", fields["name"], text)
        self._add(
            "ablate" if is_ablation else "sensitivity", file, *self._flags(reference), *_settings(first)
        )


def _ablation(study: StudyRecord) -> Mapping[str, Any]:
    reference, *others = study.variants
    variants = []
    for variant in others:
        options = dict(variant.factors)
        noise = {"train_noise": options.pop("train_noise")} if "train_noise" in options else {}
        variants.append({"label": variant.label, "options": options, **noise})
    return {"model": reference.model, "reference": reference.label, "variants": variants}


def _space_tried(study: StudyRecord) -> dict[str, Any]:
    """For a record that is too old to hold its space."""
    tried = (item for variant in study.variants for item in variant.factors.items())
    factors = dict(map_reduce(unique_everseen(tried), lambda item: item[0], lambda item: item[1]))
    is_grid = study.kind == "search" and len(study.variants) == math.prod(map(len, factors.values())) + 1
    return {"grid": is_grid, "factors": factors}


def _sensitivity(study: StudyRecord) -> Mapping[str, Any]:
    space = study.space or _space_tried(study)
    trials = {"trials": len(study.variants)} if study.kind == "search" and not space["grid"] else {}
    changes = (change for variant in study.variants for change in variant.factors.items())
    lists = {name: levels for name, levels in space["factors"].items() if isinstance(levels, list)}
    widen = {"widen": True} if any(value not in lists.get(name, [value]) for name, value in changes) else {}
    return {"models": [study.variants[0].model], **trials, **widen, **space}
