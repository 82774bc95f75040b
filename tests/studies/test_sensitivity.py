import math
from itertools import zip_longest
from statistics import fmean

import made_records as made
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.trial import TrialState
from small_runs import weight_times, write_manifest
from small_studies import INLINE, logged, only_study, optuna_studies

from bearingbench.api.studies import sensitivity
from bearingbench.base.errors import UserError
from bearingbench.records.schema import Variant
from bearingbench.records.store import Store, read_results
from bearingbench.reports.tables.studies import study_tables
from bearingbench.running.runner import Runner
from bearingbench.studies.record import keep
from bearingbench.studies.registry import load_study
from bearingbench.studies.search import Trial
from bearingbench.zoo import registry


def test_one_factor_at_a_time_scores_validation_windows_over_the_grid(plugin, manifest, out):
    frame = sensitivity("net", manifest, runs=out, seeds=2, **INLINE)
    assert frame.label.tolist() == ["default", "width=2", "width=8", "blind=true"]
    runs = {run.id: run for run in read_results([out]).runs}
    assert len(runs) == 8 and not any(run.evaluations for run in runs.values())
    for ids, score in zip(frame.runs, frame.validation_score, strict=True):
        assert score == fmean(level.accuracy for run in ids for level in runs[run].validation_scores)
    (study,) = optuna_studies(out)
    assert [trial.value for trial in study.trials] == frame.validation_score.tolist()
    assert study.trials[1].params == {"width": 2, "blind": False}


def test_test_labels_change_no_score(plugin, manifest, tmp_path, out):
    swapped = write_manifest(tmp_path / "swapped", test_labels=("high", "low"))
    first, second = (sensitivity("net", source, runs=out, **INLINE) for source in (manifest, swapped))
    assert first.validation_score.tolist() == second.validation_score.tolist()
    assert first.validation_score.max() > 0.6


def test_validation_is_carved_from_training_where_there_is_none(plugin, manifest, tmp_path, out):
    protocol = tmp_path / "paper.toml"
    manifest.write_text("\n".join(row.rpartition(",")[0] for row in manifest.read_text().splitlines()))
    protocol.write_text(
        '[data]\nmanifest = "data/tones.csv"\n[split]\nkind = "random"\nshares = [0.8, 0, 0.2]'
    )
    assert sensitivity("net", protocol, runs=out, **INLINE).validation_score.max() > 0.6


def test_learning_rates_gives_the_runner_every_networks_runs_at_once(plugin, manifest, out, monkeypatch):
    own = {name: entry for name, entry in registry.MODELS.entries.items() if entry.fidelity == "plug-in"}
    monkeypatch.setattr(registry.MODELS, "entries", own)
    batches, complete = [], Runner.complete
    monkeypatch.setattr(Runner, "complete", lambda self, runs: batches.append(runs) or complete(self, runs))
    frame = sensitivity("learning-rates", manifest, runs=out, **INLINE)
    assert frame.model.unique().tolist() == ["net", "bare"]
    rates = [0.1, *load_study("learning-rates").factors["learning_rate"]]
    assert [[run.job.spec.learning_rate for run in runs] for runs in batches[:1]] == [rates * 2]


@pytest.mark.parametrize(
    ("best", "added"),
    [(0.1, []), (0.01, [0.001]), (10.0, [10.0, 100.0]), (1e-9, [1e-3, 1e-4, 1e-5, 1e-6, 1e-7])],
)
def test_widening_goes_on_until_the_best_lies_inside(
    plugin, manifest, tmp_path, out, monkeypatch, best, added
):
    def score(trial):
        return 1 / (1 + abs(math.log(trial.runs[0].job.spec.learning_rate / best)))

    monkeypatch.setattr(Trial, "score", property(score))
    (study := tmp_path / "wide.toml").write_text("widen = true\nfactors.learning_rate = [0.01, 0.1, 1.0]")
    sensitivity(study, manifest, models="net", runs=out, **INLINE | {"budget": 32})
    assert [variant.factors["learning_rate"] for variant in only_study(out).variants[3:]] == added


@pytest.mark.parametrize("factors", ["width = [2, 4]", "learning_rate = [0.1]", "learning_rate = [0.0, 0.1]"])
def test_only_a_list_of_decimals_is_widened(tmp_path, factors):
    (study := tmp_path / "wide.toml").write_text(f"widen = true\nfactors.{factors}")
    with pytest.raises(UserError, match="`widen` takes one factor"):
        load_study(study)


def test_a_grid_takes_every_combination_also_of_lists(write_study, out):
    study = write_study('models = ["net"]\ngrid = true\n[factors]\nsizes = [[16], [4, 4]]\nwidth = [4, 8]')
    frame = sensitivity(study, runs=out, **INLINE)
    assert frame.factors.tolist() == [{}, {"width": 8}, {"sizes": [4, 4]}, {"sizes": [4, 4], "width": 8}]
    assert optuna_studies(out)[0].trials[2].params == {"sizes": "[4, 4]", "width": 4}


def test_a_joint_search_extends_and_finds_the_factor_that_matters(write_study, out, tmp_path):
    study = write_study(
        'models = ["net"]\n[factors]\nblind = [false, true]\nweight_decay = { low = 0, high = 0.1 }'
    )
    settings = INLINE | {"budget": 1024}  # so that a net that sees its input learns
    sensitivity(study, trials=4, runs=out, **settings)
    trained = weight_times(out)
    frame = sensitivity(study, trials=12, runs=out, **settings)
    assert trained.items() <= weight_times(out).items() and len(weight_times(out)) == 12
    assert frame.attrs["importances"]["net"]["blind"] > 0.8

    sensitivity(study, trials=12, runs=tmp_path / "at once", **settings)
    assert logged(out) == logged(tmp_path / "at once")
    assert len(sensitivity(study, trials=2, runs=out, **settings)) == 2
    assert len(only_study(out).variants) == 12
    assert only_study(out).importances == frame.attrs["importances"]["net"]


def test_each_fold_has_a_study_of_its_own(plugin, manifest, out):
    manifest.write_text(manifest.read_text().replace("split", "condition"))
    frame = sensitivity("knn", manifest, split="condition", seeds=1, runs=out, **INLINE)
    assert frame.groupby("fold").trial.apply(list).to_dict() == {fold: [0, 1, 2, 3] for fold in range(3)}
    results = read_results([out])
    folds = {run.id: run.spec.fold for run in results.runs}
    used = [{folds[run] for trial in study.variants for run in trial.runs} for study in results.studies]
    assert sorted(map(list, used)) == [[0], [1], [2]]
    for table, fold in zip(study_tables(results), ("test", "train", "validation"), strict=True):
        assert f"for fold {fold}" in table.title and "holds for that fold alone" in " ".join(table.details)
        assert [line["difference_mean"] is None for line in table.data] == [True, False, False, False]


@pytest.mark.parametrize("factor", ["width = [4, 4]", "sizes = [16]", "learning_rate = [0.1]", "pause = [0]"])
@pytest.mark.parametrize("design", ["", "grid = true", "trials = 3"])
def test_a_factor_that_stays_at_the_reference_is_refused(write_study, out, factor, design):
    study = write_study(f'models = ["net"]\n{design}\n[factors]\nblind = [true]\n{factor}')
    with pytest.raises(UserError, match=f"net.{factor.split()[0]} takes no value but the reference's"):
        sensitivity(study, runs=out, **INLINE)
    assert not (out / "records").exists()


def test_a_search_resumes_from_its_record_alone(plugin, manifest, out, monkeypatch):
    first = sensitivity("net", manifest, trials=3, runs=out, **INLINE)
    (out / "optuna.db").unlink()
    monkeypatch.delattr("bearingbench.studies.search.RandomSampler")
    assert sensitivity("net", manifest, trials=3, runs=out, **INLINE).equals(first)


def test_a_small_space_is_used_up_without_repeats(plugin, manifest, out):
    frame = sensitivity("knn", manifest, trials=50, runs=out, **INLINE)
    assert sorted(factors.get("k", 5) for factors in frame.factors) == [1, 2, 3, 5]


def test_whatever_changes_a_score_makes_a_new_study(write_study, plugin, manifest, out):
    def studies_after(widths="[8]", **changes):
        study = write_study(f'models = ["net"]\n[factors]\nwidth = {widths}')
        sensitivity(study, runs=out, plugins=[plugin], **INLINE | changes)
        assert len(read_results([out]).studies) == len(optuna_studies(out))
        return len(optuna_studies(out))

    counts = [studies_after(), studies_after(), studies_after("[2]"), studies_after(budget=64)]
    counts += [studies_after(snr="3"), studies_after(seeds=2)]
    plugin.write_text(plugin.read_text().replace("nn.ReLU()", "nn.Tanh()"))
    counts.append(studies_after())
    write_manifest(manifest.parent, test_labels=("high", "low"))
    assert [*counts, studies_after()] == [1, 1, 2, 3, 4, 5, 6, 7]


def test_a_failed_trial_is_tried_again(plugin, manifest, out, monkeypatch):
    monkeypatch.setenv("BROKEN_WIDTH", "2")
    for _ in range(2):
        with pytest.warns(UserWarning, match="no such luck"):
            assert sensitivity("net", manifest, runs=out, **INLINE).state[1] == "failed"
    monkeypatch.delenv("BROKEN_WIDTH")
    assert set(sensitivity("net", manifest, runs=out, **INLINE).state) == {"complete"}
    states = [trial.state for trial in optuna_studies(out)[0].trials if trial.user_attrs["trial"] == 1]
    assert states == [TrialState.FAIL, TrialState.COMPLETE]


@given(
    st.lists(
        st.lists(st.sets(st.sampled_from("abcd"), min_size=1), min_size=1, max_size=4), min_size=1, max_size=4
    )
)
@settings(max_examples=20, derandomize=True, deadline=None)
def test_a_record_keeps_every_run_of_every_command(tmp_path_factory, commands):
    store = Store(tmp_path_factory.mktemp("runs"))
    for trials in commands:
        variants = [Variant(label="trial", model="net", factors={}, runs=sorted(runs)) for runs in trials]
        keep(made.study("search", "search", variants), store)
    expected = [sorted(set().union(*runs)) for runs in zip_longest(*commands, fillvalue=())]
    assert [sorted(variant.runs) for variant in only_study(store.folder).variants] == expected


def test_a_damaged_database_is_named_and_can_be_rebuilt(plugin, manifest, tmp_path):
    out = tmp_path / "50% of #1? {SCHEMA}"
    sensitivity("net", manifest, trials=3, runs=out, **INLINE)
    trials, trained = logged(out), weight_times(out)
    (out / "optuna.db").write_text("not a database" * 100)
    with pytest.raises(UserError, match=r"optuna.db: file is not a database.*delete it"):
        sensitivity("net", manifest, trials=3, runs=out, **INLINE)
    (out / "optuna.db").unlink()
    sensitivity("net", manifest, trials=3, runs=out, **INLINE)
    assert (logged(out), weight_times(out)) == (trials, trained)
