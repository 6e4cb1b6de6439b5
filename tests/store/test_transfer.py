"""Copying results as pages of text, as `distopt job fetch` does."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from distopt.errors import DistoptError, InputError
from distopt.store import Folder, TrialKey, load, transfer
from distopt.store.writer import writing

STORED = Path(__file__).parents[1] / "stored" / "0.2.0"
KEY = TrialKey("p", 2, "bo", 0)


def add(folder, number, files, day=1):
    place = f"files/p/{number}"
    row = {**KEY._asdict(), "evaluation": number, "round": 0, "x": [number, 0.5], "files": place}
    with writing(Folder(folder)) as store:
        store.save_manifest(store.manifest)
        store.add_files({f"{place}/{name}": data for name, data in files.items()})
        store.add_evaluations([row | {"started": datetime(2020, 1, day, tzinfo=UTC)}])
        store.flush()


def fetch(source, destination, spoil=lambda page: page):
    def pages(held):
        return (spoil("noise\n" + page) for page in transfer.pages(source, held, size=1))

    return transfer.receive(pages, Folder(destination))


def contents(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


@pytest.fixture
def there(tmp_path):
    add(tmp_path / "there", 1, {"OUTCAR": b"x" * 100_000, "empty": b""})
    return tmp_path / "there"


@pytest.fixture
def here(tmp_path):
    return tmp_path / "here"


def test_only_what_the_copy_lacks_is_sent(there, here):
    with writing(Folder(there)) as store:
        store.save_earlier([], [{"problem": "p", "dim": 2, "x": [0.0, 0.0]}])
    assert fetch(there, here) > 100_000
    assert fetch(there, here) == 0
    add(there, 2, {"deep/er/.hidden": b"2"})
    assert 0 < fetch(there, here) < 100_000
    (here / "files/p/1/OUTCAR").write_bytes(b"y" * 100_000)
    assert fetch(there, here) == 100_000
    assert contents(here) == contents(there)
    assert load(here).earlier.num_rows == 1


NAMES = st.text(st.characters(codec="utf-8", exclude_characters="/\0"), min_size=1, max_size=60)


@given(st.lists(NAMES.filter(lambda name: name not in (".", "..")), min_size=1, max_size=3))
def test_a_kept_file_may_have_any_name(tmp_path_factory, parts):
    there, here = tmp_path_factory.mktemp("there"), tmp_path_factory.mktemp("here")
    add(there, 1, {"/".join(parts): b"kept"})
    fetch(there, here)
    assert contents(here) == contents(there)


def test_a_trial_begun_afresh_loses_its_old_files_and_the_user_keeps_theirs(there, here):
    fetch(there, here)
    with writing(Folder(there)) as store:
        store.discard([KEY])
    add(there, 1, {"new": b"1"}, day=2)
    fetch(there, here)
    assert contents(here) == contents(there)
    (here / "files/p/1/my plot.png").touch()
    add(there, 2, {})
    fetch(there, here)
    assert contents(here) == contents(there) | {"files/p/1/my plot.png": b""}


def test_format_1_is_copied_as_it_is_and_followed_through_its_migration(tmp_path, here):
    there = shutil.copytree(STORED / "interrupted", tmp_path / "there")
    fetch(there, here)
    assert "early.parquet" in contents(here)
    assert contents(here) == contents(there)
    with writing(Folder(there)) as store:
        store.save_manifest(store.manifest)
    fetch(there, here)
    assert contents(here) == contents(there)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda page: page[:-40],
        lambda page: page.replace("UEFS", "UEFT"),
        lambda page: "\n".join(line for line in page.split("\n") if "OUTCAR" not in line),
    ],
)
def test_a_spoilt_transfer_writes_no_table(there, here, spoil):
    with pytest.raises(DistoptError, match="did not arrive whole"):
        fetch(there, here, spoil)
    assert all(name.startswith("files/") for name in contents(here))
    fetch(there, here)
    assert contents(here) == contents(there)


@pytest.mark.parametrize("name", ["../x", "files/../../x", "files//x", "/x", "job.toml"])
def test_a_name_outside_the_results_is_refused(there, here, monkeypatch, name):
    def contents_and_more(folder, usual=transfer._contents):
        yield from usual(folder)
        if folder.local == there:
            yield name, transfer._digest(name, b"x"), b"x"

    monkeypatch.setattr(transfer, "_contents", contents_and_more)
    with pytest.raises(DistoptError, match="did not arrive whole"):
        fetch(there, here)
    assert not (here.parent / "x").exists()


def test_other_results_are_not_overwritten(there, here):
    add(here, 1, {"OUTCAR": b"mine"})
    before = contents(here)
    with pytest.raises(InputError, match="other results"):
        fetch(there, here)
    assert contents(here) == before


@pytest.mark.parametrize(
    ("harm", "message"),
    [(Path.unlink, "is missing"), (lambda part: part.write_bytes(b"PAR1"), "is damaged")],
)
def test_damage_on_the_cluster_is_named_and_spares_a_good_copy(there, here, harm, message):
    fetch(there, here)
    before = contents(here)
    harm(next((there / "evaluations").iterdir()))
    with pytest.raises(DistoptError, match=f"on the cluster: evaluations/.* {message}"):
        fetch(there, here)
    assert contents(here) == before


def test_a_folder_without_results_is_named(tmp_path, here):
    with pytest.raises(DistoptError, match=r"on the cluster: .*absent holds no results"):
        fetch(tmp_path / "absent", here)
