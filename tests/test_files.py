import stat

import pytest

from distopt.files import is_draft, replacing


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("wanted", [0o600, 0o640, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode_and_its_draft_is_private(tmp_path, wanted):
    path = tmp_path / "samples.csv"
    path.write_text("old")
    path.chmod(wanted)
    with replacing(path) as draft:
        assert mode(draft) == 0o600
        draft.write_text("new")
        assert is_draft(str(draft))
    assert (mode(path), path.read_text()) == (wanted, "new")
    assert list(tmp_path.iterdir()) == [path]


def test_a_new_file_gets_the_usual_mode_however_long_its_name(tmp_path):
    (tmp_path / "usual").touch()
    with replacing(path := tmp_path / ("é" * 120 + ".csv")) as draft:
        draft.write_text("new")
    assert mode(path) == mode(tmp_path / "usual")


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    (path := tmp_path / "a").write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path) as draft:
        draft.write_text(str(1 / 0))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
