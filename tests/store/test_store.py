import json
import shutil
import threading
import time

import pyarrow.dataset
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distopt.errors import InputError
from distopt.store import (
    Folder,
    Manifest,
    ProblemRecord,
    StoreError,
    TrialKey,
    load,
    read_table,
    writer,
)
from distopt.store.lock import lease
from distopt.store.schema import SCHEMAS
from distopt.store.writer import writing

A, B = TrialKey("p", 2, "a/b=16", 0), TrialKey("p", 2, "007", 1)


def rows(key, numbers, value=1.0):
    return [
        {**key._asdict(), "evaluation": n, "round": 0, "x": [n, 0.5], "value": value}
        for n in numbers
    ]


def trial(key, status="ok"):
    return {**key._asdict(), "status": status}


def plainly(folder):
    """The evaluations as a user reads them, without distopt."""
    table = pyarrow.dataset.dataset(folder / "evaluations", partitioning="hive").to_table()
    return sorted((row["method"], row["evaluation"]) for row in table.to_pylist())


def fill(folder, count=3):
    with writing(Folder(folder)) as store:
        store.save_manifest(store.manifest)
        for n in range(1, count + 1):
            store.add_evaluations(rows(A, [n]))
            store.flush()


@given(st.lists(st.tuples(st.sampled_from([A, B]), st.integers(0, 3), st.booleans()), min_size=1))
def test_every_flushed_row_is_stored_once_across_restarts(tmp_path_factory, steps):
    folder, counts = tmp_path_factory.mktemp("store"), {A: 0, B: 0}
    for key, repeated, flushed in steps[:8]:
        with writing(Folder(folder)) as store:
            store.save_manifest(store.manifest)
            assert [row["evaluation"] for row in store.recall(key).evaluations] == list(
                range(1, counts[key] + 1)
            )
            store.add_evaluations(rows(key, range(max(1, counts[key] - repeated), counts[key] + 3)))
            if flushed:
                store.flush()
                counts[key] += 2
    expected = sorted((key.method, n + 1) for key in counts for n in range(counts[key]))
    assert (plainly(folder) if expected else load(folder).evaluations.to_pylist()) == expected


def test_many_small_writes_make_one_file_and_a_large_table_several(tmp_path, monkeypatch):
    fill(tmp_path / "small", 200)
    assert len(list((tmp_path / "small/evaluations").iterdir())) == 1
    monkeypatch.setattr(writer, "_FILE_BYTES", 2000)
    fill(tmp_path / "large", 200)
    assert 2 < len(list((tmp_path / "large/evaluations").iterdir())) < 20
    assert plainly(tmp_path / "large") == plainly(tmp_path / "small")


def test_an_evaluation_that_finishes_early_is_visible_at_once(tmp_path):
    def bests(table):
        return table.sort_by("evaluation")["best"].to_pylist()

    problem = ProblemRecord(name="p", dim=2, direction="minimize", variables=[])
    with writing(Folder(tmp_path)) as store:
        store.save_manifest(Manifest(problems=[problem]))
        store.add_evaluations(rows(A, [3], 2.0) + rows(A, [4], 7.0))
        store.flush()
    assert bests(load(tmp_path).evaluations) == [2.0, 2.0]
    with writing(Folder(tmp_path)) as store:
        store.add_evaluations(rows(A, [2], 1.0) + rows(A, [1], 5.0))
        store.add_trial(trial(A))
        store.flush()
    assert bests(pyarrow.dataset.dataset(tmp_path / "evaluations").to_table()) == [5, 1, 1, 1]


@pytest.mark.parametrize("table", ["evaluations", "trials"])
def test_a_deleted_part_is_noticed(tmp_path, table):
    for key in (A, B):
        with writing(Folder(tmp_path)) as store:
            store.add_evaluations(rows(key, [1, 2]))
            store.add_trial(trial(key, "failed"))
            store.flush()
    max((tmp_path / table).iterdir()).unlink()
    for use in (load, lambda folder: writing(Folder(folder)).__enter__()):
        with pytest.raises(StoreError, match=f"{table}/part-000002.* is missing"):
            use(tmp_path)


def test_a_part_put_back_from_an_older_copy_is_noticed(tmp_path):
    with writing(Folder(tmp_path)) as store:
        store.add_evaluations(rows(A, [1]))
        store.flush()
        [part] = (tmp_path / "evaluations").iterdir()
        older = part.read_bytes()
        store.add_evaluations(rows(A, [2]))
        store.add_trial({**trial(A), "evaluations": 2})
        store.flush()
    part.write_bytes(older)
    with pytest.raises(StoreError, match="2 evaluations, and only 1 are stored"):
        load(tmp_path)


def test_no_flipped_bit_changes_what_is_read(tmp_path):
    fill(tmp_path, 20)
    [part] = (tmp_path / "evaluations").iterdir()
    whole, data, refused = read_table(tmp_path, "evaluations"), part.read_bytes(), 0
    places = range(0, len(data), 7)
    for place in places:
        part.write_bytes(data[:place] + bytes([data[place] ^ 1 << place % 8]) + data[place + 1 :])
        try:
            assert read_table(tmp_path, "evaluations") == whole
        except StoreError:
            refused += 1
    assert refused >= len(places) - 3  # all but those in the checksum's own label


def test_a_table_may_gain_a_column(tmp_path, monkeypatch):
    fill(tmp_path, 2)
    wider = SCHEMAS["evaluations"].append(pyarrow.field("later", pyarrow.float64()))
    monkeypatch.setitem(SCHEMAS, "evaluations", wider)
    with writing(Folder(tmp_path)) as store:
        assert len(store.recall(A).evaluations) == 2
        store.add_evaluations([{**rows(A, [3])[0], "later": 0.5}])
        store.flush()
    assert load(tmp_path).evaluations["later"].to_pylist() == [None, None, 0.5]


def test_a_failed_trial_is_reopened_with_its_evaluations_unless_all_failed(tmp_path):
    with writing(Folder(tmp_path)) as store:
        store.save_manifest(Manifest())
        store.add_evaluations(rows(A, [1, 2]) + rows(B, [1, 2], None))
        store.add_trial(trial(A, "failed"))
        store.add_trial(trial(B, "failed"))
        store.flush()
    with writing(Folder(tmp_path)) as store:
        store.reopen({A, B})
        assert (store.count(A), store.count(B)) == (2, 0)
    assert plainly(tmp_path) == [(A.method, 1), (A.method, 2)]
    assert read_table(tmp_path, "trials").num_rows == 0


def test_a_full_disk_is_named_and_leaves_the_table_readable(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    with writing(Folder(tmp_path)) as store:
        store.add_evaluations(rows(A, [1]))
        store.flush()
        monkeypatch.setattr("os.fsync", full)
        store.add_evaluations(rows(A, [2]))
        with pytest.raises(StoreError, match="No space left on device"):
            store.flush()
    assert plainly(tmp_path) == [(A.method, 1)]


def test_what_a_failing_store_refused_is_stored_by_the_next_run(tmp_path):
    def refuse(name, data):
        raise StoreError("unreachable")

    fill(tmp_path / "out", 1)
    with writing(folder := Folder(tmp_path / "out")) as store:
        folder.write = refuse
        store.add_files({"files/p/2/OUTCAR": b"text"})
        store.add_evaluations(rows(A, [2]))
        with pytest.raises(StoreError):
            store.flush()
    shutil.copytree(tmp_path / "out", tmp_path / "copy")
    for name, count in [("copy", 1), ("out", 2), ("out", 2)]:
        with writing(Folder(tmp_path / name)) as store:
            assert store.count(A) == len(plainly(tmp_path / name)) == count
    assert (tmp_path / "out/files/p/2/OUTCAR").read_text() == "text"


def test_a_second_writer_is_refused(tmp_path):
    with writing(Folder(tmp_path)), pytest.raises(StoreError, match="in use"):
        writing(Folder(tmp_path)).__enter__()


def test_a_lease_keeps_out_the_living_and_outlasts_the_dead(tmp_path):
    folder = Folder(tmp_path)
    with lease(folder, 1), pytest.raises(StoreError, match="in use"):
        lease(folder, 20).__enter__()
    folder.write("_lease/dead", b"1")
    with lease(folder, 0.3):
        assert "_lease/dead" not in folder.names("_lease")
    assert folder.names("_lease") == []


def test_a_writer_whose_lease_was_taken_cannot_write(tmp_path):
    folder = Folder(tmp_path)
    with lease(folder, 3) as check:
        folder.delete(folder.names("_lease")[0])
        time.sleep(0.35)
        with pytest.raises(StoreError, match="took over"):
            check()


def test_reading_while_a_file_is_rewritten_gives_a_whole_table(tmp_path):
    fill(tmp_path, 1)
    writer_thread = threading.Thread(target=fill, args=(tmp_path, 100))
    writer_thread.start()
    while writer_thread.is_alive():
        numbers = sorted(load(tmp_path).evaluations["evaluation"].to_pylist())
        assert numbers == list(range(1, len(numbers) + 1))
    assert load(tmp_path).evaluations.num_rows == 100


def test_newer_damaged_or_absent_results_are_refused(tmp_path):
    with pytest.raises(InputError, match="holds no results"):
        load(tmp_path)
    fill(tmp_path)
    next((tmp_path / "evaluations").iterdir()).write_bytes(b"not Parquet")
    with pytest.raises(StoreError, match="parquet is damaged"):
        load(tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match="format 3"):
        load(tmp_path)


def test_keys_in_a_uri_are_never_shown():
    with pytest.raises(InputError) as refusal:
        Folder("nosuch://me:secret@bucket/results?token=secret")
    assert "nosuch://bucket/results" in str(refusal.value)
    assert "secret" not in str(refusal.value)
