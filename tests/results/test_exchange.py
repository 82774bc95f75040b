"""Publishing what a scratch folder has trained."""

import subprocess

import made_records as made
import pytest

from bearingbench.published.exchange import RESULTS, exchange
from bearingbench.records.schema import StudyRecord, Variant
from bearingbench.records.store import Store, read


def put(folder, *records):
    for record in records:
        Store(folder).put(record)


def ids(*records):
    return {record.id for record in records}


def test_records_pass_both_ways_without_failed_runs_or_older_costs(tmp_path):
    old, new, failed = made.run("a", {0: 0.9}), made.run("b", {0: 0.8}), made.run("c", error="no")
    first, second = (made.cost("a", timing_pass=when).model_copy(update={"id": when}) for when in "12")
    put(tmp_path / "published", old, first)
    put(tmp_path / "scratch", new, failed, second, made.cost("c"))
    exchange(tmp_path / "published", tmp_path / "scratch")
    published = read([tmp_path / "published"])
    assert ids(*published.runs, *published.costs) == ids(old, new, second)
    assert ids(*read([tmp_path / "scratch"]).runs) == ids(old, new, failed)


def test_a_cpu_without_bfloat16_adds_tables_and_models_but_no_second_precision(tmp_path):
    old = made.run("a", {0: 0.9}, precision="bf16")
    twin, clean = made.run("a", {0: 0.8}), made.run("a", {0: 0.2}, on=made.setting(regime="clean"))
    new = made.run("b", {0: 0.7}), made.run("a", {0: 0.6}, on=made.setting("rig-condition"))
    variants = [Variant(label=run.id, model="a", factors={}, runs=(run.id,)) for run in (twin, clean)]
    study = StudyRecord(
        id="s", created=made.CREATED, name="s", kind="ablation", description="", variants=variants
    )
    put(tmp_path / "published", old)
    put(tmp_path / "scratch", twin, clean, study, *new)
    exchange(tmp_path / "published", tmp_path / "scratch")
    published = read([tmp_path / "published"])
    assert ids(*published.runs, *published.studies) == ids(old, *new)


@pytest.mark.parametrize("steps", [["nonsense"], ["zoo", "nonsense"]])
def test_an_unknown_step_is_refused_before_any_work(tmp_path, steps):
    done = subprocess.run([RESULTS / "run.sh", tmp_path, *steps], capture_output=True, text=True)
    assert (done.returncode, [*tmp_path.iterdir()]) == (2, []) and "No step nonsense" in done.stderr
