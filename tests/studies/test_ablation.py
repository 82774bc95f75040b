import pytest
from small_runs import run_inline, weight_times
from small_studies import INLINE, SETTINGS, only_study

from bearingbench.analysis.comparisons import make_comparisons
from bearingbench.api.studies import ablate
from bearingbench.base.errors import UserError
from bearingbench.records.store import read_results
from bearingbench.reports.tables.studies import study_tables
from bearingbench.running.runner import Runner

STUDY = """
model = "net"
seeds = 2
[[variants]]
label = "wide"
options = { width = 8 }
[[variants]]
label = "blind & clean"
options = { blind = true }
train_noise = "clean"
"""


def test_the_full_model_is_the_leaderboards_and_differences_are_paired(write_study, manifest, out):
    leaderboard = run_inline(manifest, out, "net", seeds=2, **SETTINGS)
    trained = weight_times(out)
    frame = ablate(write_study(STUDY), runs=out, **INLINE)
    assert trained.items() <= weight_times(out).items() and len(weight_times(out)) == 6
    assert set(frame[frame.variant == "full model"].run) == set(leaderboard.run)
    assert frame.groupby("variant", sort=False).train_noise.first().tolist() == ["mixed", "mixed", "clean"]

    means = frame.groupby("variant").accuracy.mean()
    assert means["blind & clean"] == pytest.approx(0.5)
    (table,) = study_tables(read_results([out]))
    differences = {row["label"]: row["difference_mean"] for row in table.data}
    assert differences["blind & clean"] == pytest.approx(0.5 - means["full model"])


def test_an_interrupted_study_keeps_its_variants_out_of_leaderboards(write_study, out, monkeypatch):
    perform = Runner._perform

    def all_but_the_last(self, runs, *more):
        perform(self, runs[:-1], *more)
        raise KeyboardInterrupt

    monkeypatch.setattr(Runner, "_perform", all_but_the_last)
    with pytest.raises(KeyboardInterrupt):
        ablate(write_study(STUDY), runs=out, **INLINE)
    results = read_results([out])
    assert [row.label for comparison in make_comparisons(results) for row in comparison.rows] == ["net"]
    (table,) = study_tables(results)
    assert {line["label"]: line["runs"] for line in table.data} == {
        "full model": 2,
        "wide": 2,
        "blind & clean": 1,
    }


def test_more_seeds_extend_a_study_and_fewer_do_not_shrink_it(write_study, out):
    for seeds, stored in ((1, 1), (3, 3), (2, 3)):
        assert ablate(write_study(STUDY), runs=out, seeds=seeds, **INLINE).seed.nunique() == seeds
        assert {len(variant.runs) for variant in only_study(out).variants} == {stored}


def test_other_snrs_extend_a_study_under_matched_noise(write_study, out):
    for snr in ("0", "-6", "0"):
        ablate(write_study(STUDY), runs=out, seeds=1, **INLINE | {"snr": snr, "train_noise": "matched"})
    assert [len(variant.runs) for variant in only_study(out).variants] == [2, 2, 1]
    results = read_results([out])
    (table,) = study_tables(results)
    assert {(line["snr_db"], line["n"]) for line in table.data} == {(0, 1), (-6, 1), ("mean", 1)}
    assert [row.label for comparison in make_comparisons(results) for row in comparison.rows] == ["net"]


def test_a_variant_that_is_the_reference_is_marked_and_cannot_be_the_only_one(write_study, out):
    study = 'model = "net"\n[[variants]]\nlabel = "clean"\ntrain_noise = "clean"\n'
    study += '[[variants]]\nlabel = "usual"\noptions.width = 4\n'
    with pytest.raises(UserError, match="Every variant of my study is the same as its reference"):
        ablate(write_study(study), runs=out, train_noise="clean", **INLINE)
    assert not (out / "records").exists()
    ablate(write_study(study), runs=out, seeds=1, **INLINE)
    (table,) = study_tables(read_results([out]))
    assert {line["label"] for line in table.data if line["difference_mean"] is not None} == {"clean"}


def test_a_variant_outweighs_the_options_that_the_command_sets(write_study, out):
    frame = ablate(write_study(STUDY), runs=out, seeds=1, options={"net": {"width": 2}}, **INLINE)
    assert frame.options.unique().tolist() == ['{"width": 2}', '{"width": 8}', '{"blind": true, "width": 2}']


def test_a_failed_variant_leaves_the_others_whole(write_study, out, monkeypatch):
    monkeypatch.setenv("BROKEN_WIDTH", "8")
    with pytest.warns(UserWarning, match="no such luck"):
        ablate(write_study(STUDY), runs=out, seeds=1, **INLINE)
    assert [variant.state for variant in only_study(out).variants] == ["complete", "failed", "complete"]
    monkeypatch.delenv("BROKEN_WIDTH")
    ablate(write_study(STUDY), runs=out, seeds=1, **INLINE)
    assert {variant.state for variant in only_study(out).variants} == {"complete"}
