"""Cells that say more than a number: errors, bounds and a mixture's balance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distopt import InputError
from distopt.tables import read_table

NAN = np.nan


def table_of(folder, text, **keys):
    (folder / "t.csv").write_text(text, encoding="utf-8")
    return read_table(folder / "t.csv", **keys)


def measured(folder, name, *cells):
    table = table_of(folder, f"solvent;{name}\n" + "".join(f"water;{c}\n" for c in cells))
    return table.measurements(name)


@pytest.mark.parametrize(
    ("name", "cell", "expected"),
    [
        ("YS", "450 ± 12", (450, 12, 0)),
        ("YS", "450+/-12", (450, 12, 0)),
        ("YS", "-4,5 +- 0,25", (-4.5, 0.25, 0)),
        ("YS", "1,250 ± 0,012", (1.25, 0.012, 0)),
        ("YS", "1,250.5 +/− 1,000", (1250.5, 1000, 0)),
        ("YS (MPa)", "450 ± 12 MPa", (450, 12, 0)),
        ("YS (MPa)", "450 MPa ± 12 MPa", (450, 12, 0)),
        ("YS", "(450 ± 12) MPa", (450, 12, 0)),
        ("YS", "(1.5 ± 0.1) × 10⁻³", (0.0015, 0.0001, 0)),
        ("YS", "1.5e-3 ± 1e-4", (0.0015, 0.0001, 0)),
        ("YS", "450 ± 2 %", (450, 9, 0)),
        ("YS (GPa)", "50 ± 2%", (50, 1, 0)),
        ("yield (%)", "50 ± 2 %", (50, 2, 0)),
        ("yield", "50% ± 2%", (50, 2, 0)),
        ("Pb", "<0.1", (0.1, NAN, -1)),
        ("Pb (ppm)", "≤ 0,1 ppm", (0.1, NAN, -1)),
        ("Pb", "<=1e-3", (0.001, NAN, -1)),
        ("ee", ">99 %", (99, NAN, 1)),
        ("cycles", "\uff1e10⁷", (1e7, NAN, 1)),
        ("Tg", "≥ -40", (-40, NAN, 1)),
        ("Tg", "n/a", (NAN, NAN, 0)),
    ],
)
def test_a_result_may_have_an_error_or_be_a_bound(name, cell, expected, tmp_path):
    column = measured(tmp_path, name, cell)
    np.testing.assert_allclose(np.ravel(column[:3]), expected)
    assert not column.notes


@given(st.integers(-(10**6), 10**6), st.integers(0, 10**4), st.sampled_from(".,"))
def test_any_value_and_error_read_back(tmp_path, value, error, mark):
    cell = f"{value / 100:.2f} ± {error / 100:.2f}".replace(".", mark)
    assert np.ravel(measured(tmp_path, "y", cell)[:2]).tolist() == [value / 100, error / 100]


def test_an_error_in_percent_that_could_be_either_kind_is_pointed_out(tmp_path):
    column = measured(tmp_path, "yield", "50 ± 2 %")
    assert (column.sd[0], "43 to 47" in column.notes[0]) == (2, True)


@pytest.mark.parametrize("cell", ["450 ± -3", "450 ±", "1.2 ± 0.1 × 10³", "<LOD", "1 ± 2 ± 3"])
def test_what_is_no_measurement_is_named(cell, tmp_path):
    with pytest.raises(InputError, match=r"row 3, column 'y'.*not a number"):
        measured(tmp_path, "y", "1", cell)


def test_a_column_of_errors_fills_in_for_cells_without_their_own(tmp_path):
    text = "YS (MPa),error,RSD (%)\n400,±10,5\n500 ± 3,20,5\n600,,\n,none,1\n"
    table = table_of(tmp_path, text)
    np.testing.assert_equal(table.measurements("YS (MPa)", "error").sd, [10, 3, NAN, NAN])
    np.testing.assert_equal(table.measurements("YS (MPa)", "RSD (%)").sd, [20, 3, NAN, NAN])
    with pytest.raises(InputError, match=r"row 2, column 'e'.*negative"):
        table_of(tmp_path, "y,e\n1,-2\n").measurements("y", "e")


def test_a_setting_may_have_an_error_but_not_be_a_bound(tmp_path):
    table = table_of(tmp_path, "T,S\n700 ± 5,0.02\n800,<0.01\n")
    assert table.numbers("T").tolist() == [700, 800]
    with pytest.raises(InputError, match=r"row 3, column 'S'.*only a bound.*means"):
        table.numbers("S")


def test_bounds_may_also_name_columns_and_levels(tmp_path):
    table = table_of(tmp_path, "size,<45,>45\n<5,60,40\n>5,30,70\n")
    assert (table.names, table.is_numeric("size")) == (["size", "<45", ">45"], False)


def test_rows_that_are_not_asked_for_may_hold_anything(tmp_path):
    table = table_of(tmp_path, "id,hours,gas\n1,none,\n2,4,Ar\n3,-,n/a\n")
    rows = np.array([False, True, False])
    np.testing.assert_equal(table.numbers("hours", required=True, rows=rows), [NAN, 4, NAN])
    assert table.labels("gas", rows) == ["", "Ar", ""]


@pytest.mark.parametrize("word", ["bal.", "Bal", "BALANCE", "rem.", "Rest", "余量"])
def test_the_balance_is_what_the_others_leave(word, tmp_path):
    table = table_of(tmp_path, f"Fe,Ni,C\n{word},8.1,0.2\n30,{word},\n")
    assert table.amounts(["Fe", "Ni", "C"], 100).tolist() == [[91.7, 8.1, 0.2], [30, 70, 0]]


@pytest.mark.parametrize(("row", "message"), [("bal,bal,1", "too"), ("bal,60,41", "sum to 101")])
def test_a_balance_that_cannot_be_worked_out_is_named(row, message, tmp_path):
    with pytest.raises(InputError, match=f"row 2, column 'Fe'.*{message}"):
        table_of(tmp_path, f"Fe,Ni,C\n{row}\n").amounts(["Fe", "Ni", "C"], 100)
