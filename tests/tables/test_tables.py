import csv
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distopt import InputError
from distopt.tables import grid, read_table, write_table

NAMES = ["Fe (at%)", "anneal_T", "YS (MPa)"]
NUMBERS = [[40.5, 1173, 1250.5], [30, 973, -0.125]]
SAVED = {
    "clean": "Fe (at%),anneal_T,YS (MPa)\n40.5,1173,1250.5\n30,973,-0.125\n",
    "windows": "\ufeffFe (at%),anneal_T,YS (MPa)\r\n40.5,1173,1250.5\r\n30,973,-0.125",
    "tabs": "Fe (at%)\tanneal_T\tYS (MPa)\n40.5\t1173\t1250.5\n30\t973\t-0.125\n",
    "german": "Fe (at%);anneal_T;YS (MPa)\n40,5;1173;1.250,5\n30;973;-0,125\n",
    "hint": "sep=|\nFe (at%)|anneal_T|YS (MPa)\n40.5|1173|1250.5\n30|973|-0.125\n",
    "typed": 'FE（AT%） , Anneal T,ys (mpa)\n40.5 %, "1,173", 1250.5\n30%,9.73e2,−0.125\n',  # noqa: RUF001
    "titled": "Alloys, 2026,\n# By hand\n\nFe (at%),anneal_T,YS (MPa)\n40.5,1173,1250.5\n\n30,973,-0.125\n,,\n",  # noqa: E501
    "units": "Made,,Measured\nFe (at%),anneal_T,YS (MPa)\nat%,K,MPa\n40.5,1173,1250.5\n30,973,-0.125",  # noqa: E501
    "total": "id,Fe (at%),anneal_T,YS (MPa)\na,40.5,1173,1250.5\nb,30,973,-0.125\nTotal,70.5,1,1\n",
    "notes": 'YS (MPa),notes,anneal_T,Fe (at%),\n1250.5,"1,5; see\nbook",1173,40.5,\n-0.125,a;b,973,30,',  # noqa: E501
}


def text_file(folder, text):
    path = folder / "samples.csv"
    path.write_text(text, encoding="utf-8", newline="")
    return path


def workbook(folder, merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(folder / "samples.xlsx")
    return folder / "samples.xlsx"


@pytest.mark.parametrize("expect", [(), NAMES])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(form, expect, tmp_path):
    table = read_table(text_file(tmp_path, SAVED[form]), expect=expect)
    assert table.matrix(NAMES).tolist() == NUMBERS


def test_the_table_is_found_in_a_workbook_and_its_rows_keep_their_numbers(tmp_path):
    rows = [[], [None, "Alloys"], [None, *NAMES], *([None, *row] for row in NUMBERS)]
    table = read_table(workbook(tmp_path, About=[["Exported today"]], Data=rows))
    assert table.matrix(NAMES).tolist() == NUMBERS
    assert table.place(1, "ys (mpa)").endswith("sheet 'Data', row 5, column 'YS (MPa)'")


def test_two_sheets_that_could_be_the_table_need_choosing(tmp_path):
    path = workbook(tmp_path, Old=[NAMES, [1, 2, 3]], New=[NAMES, *NUMBERS])
    with pytest.raises(InputError, match=r"'Old', 'New'.*--sheet"):
        read_table(path, expect=NAMES)
    assert read_table(path, "new").matrix(NAMES).tolist() == NUMBERS
    with pytest.raises(InputError, match="no sheet 'Newer'"):
        read_table(path, "Newer")


def test_a_cell_merged_downwards_fills_its_rows(tmp_path):
    path = workbook(tmp_path, ["A2:A3"], Data=[["Fe", "YS"], [40, 1], [None, 2], [50, 3]])
    assert read_table(path).numbers("Fe").tolist() == [40, 40, 50]


def test_a_file_without_a_header_says_so_and_can_be_named(tmp_path):
    path = text_file(tmp_path, "0,1;2\n0,3;4\n")
    with pytest.raises(InputError, match=r"no header: row 1.*--columns"):
        read_table(path)
    assert read_table(path, columns=["a", "b"]).matrix(["a", "b"]).tolist() == [[0.1, 2], [0.3, 4]]
    with pytest.raises(InputError, match="2 columns, but 3 names"):
        read_table(path, columns=["a", "b", "c"])


def test_no_value_is_nan_unless_one_is_required(tmp_path):
    table = read_table(text_file(tmp_path, "a,b\n1,\n2,n/a\n3,Failed\n4,5\n"))
    np.testing.assert_array_equal(table.numbers("b"), [np.nan, np.nan, np.nan, 5])
    assert table.failed("b").tolist() == [False, False, True, False]
    with pytest.raises(InputError, match="row 2, column 'b': the cell is empty"):
        table.numbers("b", required=True)


def test_a_first_row_of_text_is_data_where_it_is_not_units(tmp_path):
    table = read_table(text_file(tmp_path, "quench,b\nair,failed\nwater,5\n"))
    assert table.texts("quench") == ["air", "water"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n3,about 4\n", r"row 4, column 'b': 'about 4' is not a number"),
        ("a,b\n1,2\n3,inf\n", r"row 3, column 'b': 'inf' is not"),
        ("a,b\n1,2\n3,1e999\n", r"row 3, column 'b'"),
        ("a;b\n1;1,234\n", r"row 2, column 'b': '1,234' could be 1.234 or 1234"),
        ("a;b\n0,5;1.234\n", r"'1.234' could be 1.234 or 1234"),
        ("a,b\n1,2\n3,4,5\n", r"row 3 has 3 cells, but there are 2 columns"),
        ('a,b\n1,2\n3,"4\n5,6\n', r"row 3: .*quotation mark"),
        ("a,b,b\n1,2,3\n", r"2 columns named 'b'"),
        ("a,bb\n1,2\n", r"no column 'b'. Did you mean 'bb'"),
        ("", "is empty"),
    ],
)
def test_what_cannot_be_read_is_named(text, message, tmp_path):
    with pytest.raises(InputError, match=rf"samples\.csv.*{message}"):
        read_table(text_file(tmp_path, text)).numbers("b")


def test_a_spreadsheet_error_is_not_taken_for_an_empty_cell(tmp_path):
    path = workbook(tmp_path, Data=[["a", "b"], [1, 2], [3, "#DIV/0!"]])
    with pytest.raises(InputError, match="sheet 'Data', row 3, column 'b': '#DIV/0!'"):
        read_table(path).numbers("b")


def test_files_that_are_not_tables_are_refused(tmp_path, monkeypatch):
    (tmp_path / "picture.csv").write_bytes(bytes(range(256)).replace(b"\n", b""))
    (tmp_path / "broken.xlsx").write_text("a,b\n1,2\n")
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 2**21)
    (tmp_path / "long.csv").write_text("a,b\n" + "1,2\n" * 11)
    monkeypatch.setattr(grid, "MAX_BYTES", 2**20)
    monkeypatch.setattr(grid, "MAX_LINES", 10)
    for name, message in {
        "long.csv": "12 lines, and the limit is 10",
        "picture.csv": "CSV UTF-8",
        "broken.xlsx": "cannot be read as a workbook",
        "packed.xlsx": "2 MiB, and the limit is 1 MiB",
        "absent.csv": "cannot be read",
    }.items():
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / name)


def test_written_text_never_becomes_a_formula(tmp_path):
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =A1", "a;=A1"]
    for name in ("out.csv", "out.xlsx"):
        write_table(tmp_path / name, ["=name", "n"], [[text, -1.5] for text in texts])
        assert read_table(tmp_path / name).numbers("n").tolist() == [-1.5] * len(texts)
        assert "=name" in read_table(tmp_path / name)
    for separator in ",;":
        with open(tmp_path / "out.csv", newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert not [c for c in cells if c.strip().startswith(tuple("=+-@")) and c != "-1.5"]
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(t, "s") for t in ["=name", *texts]]


@given(
    st.lists(st.lists(st.floats(-1e30, 1e30), min_size=3, max_size=3), min_size=1, max_size=5),
    st.sampled_from(["csv", "xlsx"]),
)
def test_numbers_survive_writing_and_reading(tmp_path_factory, rows, ending):
    path = tmp_path_factory.getbasetemp() / f"trip.{ending}"
    write_table(path, ["a", "Größe", "c"], rows)
    np.testing.assert_allclose(read_table(path).matrix(["a", "Größe", "c"]), rows, rtol=1e-15)


@given(st.text('ab1,;."\n\t -#\0', max_size=40))
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, text):
    path = text_file(tmp_path_factory.getbasetemp(), text)
    try:
        table = read_table(path)
        lengths = {len(table.numbers(name)) for name in table.names}
    except InputError as error:
        lengths = None if str(path) in str(error) else error
    assert lengths is None or lengths <= {len(table)}
