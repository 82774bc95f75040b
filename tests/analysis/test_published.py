"""A user's runs beside the published ones."""

import made_records as made
import pytest

from bearingbench.analysis import published
from bearingbench.api import reports
from bearingbench.base.errors import UserError
from bearingbench.records.store import Results
from bearingbench.reports.tables.leaderboard import leaderboard

PUBLISHED = Results(
    made.seeds("wdcnn", [0.6, 0.9, 0.9])
    + made.seeds("tar", [0.5, 0.5, 0.5])
    + made.seeds("tar", [0.7], on=made.setting(budget="full", budget_windows=1_000_000))
)


def beside(runs):
    (comparison,) = published.with_published(Results(runs), PUBLISHED)
    table = leaderboard(comparison)
    return [(row[0].text, row[0].marks, row[1].text, row[2].text) for row in table.rows], " ".join(
        table.notes + table.hints
    )


def test_fewer_seeds_are_compared_on_those_seeds():
    rows, notes = beside(made.seeds("mine", [0.7]))
    assert rows == [("mine", "", "1", "70.0"), ("wdcnn", "p", "2", "60.0"), ("tar", "p", "3", "50.0")]
    assert "1 seed that all ranked rows have; some rows have up to 3" in notes


def test_more_seeds_are_compared_on_the_published_ones():
    rows, notes = beside(made.seeds("mine", [0.7, 0.7, 0.7, 0.1, 0.1]))
    assert rows[:2] == [("wdcnn", "p", "1", "80.0"), ("mine", "", "2", "70.0")]
    assert "3 seeds that all ranked rows have; some rows have up to 5" in notes


def test_a_run_in_both_counts_once():
    rows, _ = beside(made.seeds("wdcnn", [0.6, 0.9, 0.9]))
    assert rows == [("wdcnn", "", "1", "80.0"), ("tar", "p", "2", "50.0")]


@pytest.mark.parametrize(
    ("mine", "reason"),
    [
        (
            {"on": made.setting(budget="smoke", budget_windows=256)},
            "differ: budget is smoke here and quick there.",
        ),
        ({"on": made.setting(regime="clean")}, "training noise is clean here and mixed there"),
        ({"on": made.setting(window=2048)}, "window is 2048 here and 1024 there"),
        ({"on": made.setting(fingerprint="abc")}, "data fingerprint is abc here"),
        ({"on": made.setting("other")}, "for other, since the published protocols are rig-time"),
        ({"noise": "pink"}, "test noise is pink here and white there"),
        ({"snr": 20}, "share no SNR"),
    ],
)
def test_the_reason_is_given_where_nothing_matches(mine, reason):
    rows, notes = beside(made.seeds("mine", [0.7], **mine))
    assert len(rows) == 1 and reason in notes


def test_published_ablation_variants_are_no_rivals(tmp_path, monkeypatch):
    full, shallow = made.seeds("wdcnn", [0.6]), made.seeds("wdcnn", [0.9], options={"depth": 1})
    study = made.study("parts", "ablation", [made.variant("full", full), made.variant("shallow", shallow)])
    theirs = made.saved(Results(full + shallow, studies=[study]), tmp_path / "published")
    monkeypatch.setattr(published, "FOLDER", theirs)
    text = reports.tables(
        made.saved(Results(made.seeds("mine", [0.7])), tmp_path / "runs"), with_published=True
    )
    assert "wdcnn" in text and "depth" not in text


def test_the_packages_folder_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(published, "FOLDER", made.saved(PUBLISHED, tmp_path / "published"))
    mine = made.saved(Results(made.seeds("mine", [0.7])), tmp_path / "runs")
    assert "wdcnn" in reports.tables(mine, with_published=True) and "wdcnn" not in reports.tables(mine)


def test_published_runs_stand_alone_where_the_user_has_none(tmp_path, monkeypatch):
    monkeypatch.setattr(published, "FOLDER", made.saved(PUBLISHED, tmp_path / "published"))
    monkeypatch.chdir(tmp_path)
    alone = reports.tables(with_published=True)
    assert "wdcnn" in alone and "From the published records" in alone
    assert "wdcnn" in reports.report(with_published=True, models="wdcnn").read_text("utf-8").lower()
    with pytest.raises(UserError, match="No records in"):
        reports.tables("mistyped", with_published=True)

    made.saved(Results(made.seeds("mine", [0.7], on=made.setting("other-time"))), tmp_path / "runs")
    assert "wdcnn" not in reports.tables(with_published=True)
    assert reports.tables(with_published=True, protocol="rig-time") == alone


def test_nobody_is_told_to_rescore_published_runs():
    scored = {"evaluations": (made.tested([("a", 0, 1), ("b", 1, 1)], classes=4),)}
    (comparison,) = published.with_published(Results([made.run("new").model_copy(update=scored)]), PUBLISHED)
    table = leaderboard(comparison, "auroc")
    assert "older than a score" in str(table.notes) and table.hints == []
