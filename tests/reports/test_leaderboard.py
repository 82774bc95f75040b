"""What may be pooled, ranked and claimed, and what a table must say."""

import math

import made_records as made
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bearingbench.analysis.comparisons import make_comparisons
from bearingbench.analysis.frame import results_frame
from bearingbench.protocols.loading.load import load_corpus
from bearingbench.protocols.registry import load_protocol
from bearingbench.protocols.schema import Recipe, TrainNoise
from bearingbench.records.store import Results
from bearingbench.reports.formats.render import render
from bearingbench.reports.tables.leaderboard import leaderboards


def table_of(runs, costs=()):
    """The one table, and its cells by label and heading."""
    (table,) = (table.worded(proper_names=False) for table in leaderboards(Results(list(runs), list(costs))))
    headings = [column.heading for column in table.columns]
    return table, {row[0].text: dict(zip(headings, row, strict=True)) for row in table.rows}


def column(cells, heading):
    return {label: row[heading].text for label, row in cells.items()}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"regime": "clean"}, "training noise clean"),
        ({"budget": "full", "budget_windows": 10**6}, "(budget full)"),
        ({"budget_windows": 7}, "budget windows 7"),
        ({"fingerprint": "abc"}, "data fingerprint abc"),
        ({"window": 2048}, "window 2048"),
        ({"pipeline_version": 2}, "pipeline version 2"),
        ({"split": {"kind": "bearing"}}, "split kind bearing"),
        ({"recipe": Recipe(batch_size=64)}, "recipe batch size 64"),
    ],
)
def test_settings_are_never_pooled_and_titles_say_how_they_differ(change, named):
    runs = [made.run("a", {0: 0.9}), made.run("a", {0: 0.5}, on=made.setting(**change))]
    tables = leaderboards(Results(runs))
    assert len({table.name for table in tables}) == 2
    assert [table.rows[0][2].text for table in tables if named in table.title] == ["50.0"]


def test_each_kind_of_test_noise_has_its_table():
    run = made.run("a", {0: 0.9})
    both = run.model_copy(update={"evaluations": (*run.evaluations, made.evaluation(0, 0.4, "pink"))})
    pink, white = leaderboards(Results([both, made.run("b", {0: 0.8})]))
    assert "Test noise: pink" in " ".join(pink.details) and [row[2].text for row in pink.rows] == ["40.0"]
    assert [row[2].text for row in white.rows] == ["90.0", "80.0"]


def test_labels_hold_only_what_tells_rows_apart():
    specs = [
        ("a", {}),
        ("a", {"options": {"depth": 2}}),
        ("a", {"options": {"depth": 8}, "tuned_trials": 20}),
        ("b", {"model_version": "0123456789ab"}),
        ("b", {"model_version": "fedcba987654"}),
        ("c", {"precision": "bf16"}),
        ("c", {}),
        ("d", {"learning_rate": 0.01}),
        ("d", {}),
    ]
    table, cells = table_of(made.run(model, {0: 0.9}, **spec) for model, spec in specs)
    assert list(cells) == [
        *("a", "a (depth=2)", "a (tuned)", "b (version 01234567)", "b (version fedcba98)"),
        *("c (bf16)", "c (fp32)", "d (lr=0.003)", "d (lr=0.01)"),
    ]
    assert "a (tuned) is the best of 20 trials: depth=8." in table.notes


def test_failed_or_missing_runs_are_counted_and_not_ranked():
    runs = [
        *made.seeds("whole", [0.5, 0.6, 0.7]),
        *made.seeds("other", [0.4, 0.4, 0.4]),
        *made.seeds("lucky", [0.99, 0.99], asked=3),
        *made.seeds("shaky", [0.98], asked=3),
        made.run("shaky", seed=1, error="diverged", asked=3),
        made.run("broken", error="raised", asked=3),
    ]
    table, cells = table_of(runs)
    ranks = {"whole": "1", "other": "2", "broken": "0 of 3", "lucky": "2 of 3", "shaky": "1 of 3"}
    assert column(cells, "Rank") == ranks
    assert [label for label, row in cells.items() if row["-6 dB"].best] == ["whole"]
    assert cells["broken"]["-6 dB"].text == "–"
    assert "Failed runs: broken (1), shaky (1)." in table.notes[0]


def test_a_missing_cell_is_missing_and_flatters_no_mean():
    table, cells = table_of([made.run("a", {0: 0.9, -6: 0.1}), made.run("b", {0: 0.8})])
    assert column(cells, "-6 dB") == {"a": "10.0", "b": "–"}
    assert column(cells, "Mean") == {"a": "90.0", "b": "80.0"}
    assert any("all rows were scored: 0 dB." in note for note in table.notes)


def test_a_cell_from_some_runs_is_marked_and_never_best():
    runs = [made.run("a", {0: 0.9, -6: 0.9}), made.run("a", {0: 0.9}, seed=1)]
    runs += [made.run(model, {0: 0.5, -6: 0.5}, seed=seed) for model in "bc" for seed in (0, 1)]
    cell = table_of(runs)[1]["a"]["-6 dB"]
    assert (cell.marks, cell.best) == ("s", False)


def test_rows_without_a_common_snr_have_no_rank():
    _, cells = table_of([made.run("a", {0: 0.9}), made.run("b", {-6: 0.8})])
    assert column(cells, "Rank") == column(cells, "Mean") == {"a": "–", "b": "–"}


def test_matched_runs_count_at_their_own_snr():
    on = made.setting(regime="matched")
    runs = [
        made.run("a", {0: 0.9, -6: 0.1}, on=on, train_snr=0),
        made.run("a", {-6: 0.7}, on=on, train_snr=-6),
    ]
    _, cells = table_of([*runs, made.run("b", {0: 1.0}, on=on, train_snr=0, asked_snrs=[0, -6])])
    assert [cells["a"][heading].text for heading in ("Rank", "0 dB", "-6 dB", "Mean")] == [
        "1",
        "90.0",
        "70.0",
        "80.0",
    ]
    assert cells["b"]["Rank"].text == "1 of 2"


def test_the_unit_is_the_fold_with_its_seeds_averaged():
    scores = {(0, 0): 0.5, (0, 1): 0.7, (1, 0): 0.9, (1, 1): 0.7}
    runs = [
        made.run(model, {0: score}, fold=fold, seed=seed, data={"folds": ("x", "y")})
        for (fold, seed), score in scores.items()
        for model in ("a", "b")[: 2 - fold]
    ]
    table, cells = table_of(runs)
    assert (cells["a"]["0 dB"].text, cells["a"]["0 dB"].spread) == ("70.0", "14.1")  # of 60 and 80
    assert cells["b"]["Rank"].text == "2 of 4"
    assert "over 2 folds of 2 seeds" in table.caption


def test_folds_tuned_to_different_options_are_one_row():
    runs = [
        made.run(
            "a", {0: 0.8}, fold=fold, data={"folds": ("x", "y")}, tuned_trials=5, options={"depth": fold}
        )
        for fold in (0, 1)
    ]
    costs = [made.cost("a", {"depth": depth}, params=1000 * 10**depth, macs=1 + depth) for depth in (0, 1)]
    table, cells = table_of(runs, costs)
    assert column(cells, "Rank") == {"a (tuned)": "1"} and column(cells, "Params") == {"a (tuned)": "10.0k"}
    assert "by fold, depth=0; depth=1" in table.notes[0]


@pytest.mark.parametrize(("repeats", "tied"), [(4, []), (5, ["close"])])
def test_significance_is_claimed_from_five_repeats(repeats, tied):
    best = [0.90, 0.80, 0.70, 0.85, 0.75][:repeats]
    close = [score + change for score, change in zip(best, (0.01, -0.02, 0.01, -0.02, 0.01), strict=False)]
    worse = [score - change for score, change in zip(best, (0.01, 0.011, 0.012, 0.01, 0.011), strict=False)]
    table, cells = table_of(
        made.seeds("best", best) + made.seeds("close", close) + made.seeds("worse", worse)
    )
    assert [label for label, row in cells.items() if row["-6 dB"].tied] == tied  # unpaired, both would tie
    assert ("no significance is claimed" in " ".join(table.details)) == (repeats < 5)


@pytest.mark.parametrize(
    ("given", "mark"),
    [
        ({"facts": {"fidelity": "reconstruction"}}, "r"),
        ({"facts": {"fidelity": "paper"}}, "r"),
        ({"facts": {"own_augmentation": True}}, "a"),
        ({"facts": {"own_loss": True}}, "o"),
        ({"facts": {"own_optimizer": True}}, "o"),
        ({"facts": {"sees_test_inputs": True}}, "x"),
        ({"facts": {"developed_on": ("rig",)}}, "d"),
        ({"facts": {"developed_on": ("other",)}}, ""),
        ({"tuned_trials": 3}, "t"),
        ({"rising": True}, "v"),
    ],
)
def test_marks_have_footnotes(given, mark):
    table, _ = table_of([made.run("a", {0: 0.9}, **given)])
    assert table.rows[0][0].marks == "".join(table.footnotes) == mark


def test_the_caption_and_its_details_state_the_conditions():
    data = {"simulated": True, "verdict": "leaks samples", "missing": ("98.mat", "100.mat")}
    table, _ = table_of(made.seeds("a", [0.9, 0.8], data=data))
    for fact in (
        "rig-time",
        "simulated",
        "leaks samples",
        "98.mat, 100.mat",
        "mixed (white",
        "50,000",
        "2 seeds",
        "12,000 Hz",
    ):
        assert fact in " ".join([table.title, table.caption, *table.details])
    assert "simulated" in table.caption


def test_latency_is_of_one_hardware_and_what_is_not_counted_is_a_dash():
    costs = [
        made.cost("a", latency_ms=1, uncounted=("aten::fft",)),
        made.cost("a", hardware="GPU", latency_ms=9),
        made.cost("b", params=None, macs=None, latency_ms=2),
        made.cost("c", hardware="Laptop", params=999_600),
    ]
    table, cells = table_of([made.run(model, {0: 0.9}) for model in "abcd"], costs)
    assert column(cells, "Latency, ms") == {"a": "1.00", "b": "2.00", "c": "–", "d": "–"}
    assert column(cells, "Params") == {"a": "55.0k", "b": "–", "c": "1.00M", "d": "–"}
    assert cells["a"]["FLOPs"].marks == "i" and "aten::fft in a" in table.footnotes["i"]
    assert "Test CPU" in table.notes[-1]


def test_latency_is_of_the_pass_that_covers_most_rows_and_others_are_marked():
    timings = [("a", "1", 1), ("b", "1", 2), ("a", "2", 3), ("b", "2", 0.04), ("a", "3", 5), ("c", "", 6)]
    costs = [made.cost(model, timing_pass=when, latency_ms=ms) for model, when, ms in timings]
    table, cells = table_of([made.run(model, {0: 0.9}) for model in "abc"], costs)
    shown = {model: (row["Latency, ms"].text, row["Latency, ms"].marks) for model, row in cells.items()}
    assert shown == {"a": ("3.00", ""), "b": ("0.040", ""), "c": ("6.00", "e")}
    assert "another pass" in table.footnotes["e"] and "profile --runs" in table.hints[0]
    assert {line["label"]: line["timing_pass"] for line in table.data} == {"a": "2", "b": "2", "c": ""}


def test_trials_are_not_shown():
    runs = [made.run("a", {0: 0.9}), made.run("b", trial="1"), made.run("c", trial="2", error="diverged")]
    assert list(table_of(runs)[1]) == list(results_frame(Results(runs)).model) == ["a"]


FIELD = made.field(["a", "b", "c"], ("x-time", "y-time"), seed_count=2, snrs=(0, -6))


@given(st.permutations(FIELD.runs))
def test_the_order_of_records_changes_nothing(runs):
    assert render(leaderboards(Results(runs, FIELD.costs))) == render(leaderboards(FIELD))


def test_the_frame_has_a_row_for_each_snr_and_for_a_failure():
    runs = [made.run("a", {"clean": 0.9, -6: 0.5}), made.run("b", error="diverged")]
    frame = results_frame(Results(runs, [made.cost("a")]))
    assert list(frame.snr_db[:2]) == [math.inf, -6] and list(frame.accuracy[:2]) == [0.9, 0.5]
    assert list(frame.loc[0, ["params", "flops", "latency_ms", "train_windows_per_s"]]) == [
        55e3,
        24e5,
        0.25,
        5e3,
    ]
    assert list(frame.status) == ["finished", "finished", "failed"] and math.isnan(frame.accuracy[2])
    assert list(results_frame(Results()).columns) == list(frame.columns)


def test_a_manifest_named_like_a_dataset_is_not_taken_for_it(manifest):
    corpus = load_corpus(load_protocol(manifest.rename(manifest.with_name("cwru.csv"))))
    run = made.run("a", {0.0: 0.9}, data={"dataset": corpus.dataset}, facts={"developed_on": ("cwru",)})
    table, _ = table_of([run])
    assert "on the recordings in cwru.csv, 4 classes" in table.caption
    assert "d" not in table.footnotes
    assert "cwru" not in render([table], "bib")


@pytest.mark.parametrize(
    ("other", "title"),
    [
        (TrainNoise(regime="matched", fresh=False), "rig-time (training noise matched)"),
        (TrainNoise(fresh=False), "rig-time (training noise fresh false)"),
    ],
)
def test_a_title_gives_a_detail_only_where_nothing_else_tells_tables_apart(other, title):
    runs = made.seeds("net", [0.5]) + made.seeds("net", [0.5], on=made.setting(train_noise=other))
    assert title in [comparison.title for comparison in make_comparisons(Results(runs))]
