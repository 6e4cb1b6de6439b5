"""A table is read as its spreadsheet shows it, or the reading stops at the cell in doubt."""

import csv
import io
import re
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from workbooks import save_workbook

from distopt import InputError
from distopt.problems.table import table_problem
from distopt.tables import Dialect, merge_spellings, read_table, write_table

SAMPLES = "id,T,t,y\nA1,700,1,410\nA2,800,2,455\nA3,900,4,520\nA4,1000,1,480\nA5,700,4,430\n"
YS = [410, 455, 520, 480, 430]


@pytest.fixture
def text(tmp_path):
    def read(content, encoded="utf-8", **keys):
        (tmp_path / "t.csv").write_bytes(content.encode(encoded))
        return read_table(tmp_path / "t.csv", **keys)

    return read


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, re.sub(old, new, data))
    return path


def test_percent_formats_are_read_as_shown_unless_the_sign_only_decorates(tmp_path):
    cells = [(0.31, "0.0%"), (0.07, "0%"), (-1.5, "0%;[Red]-0%"), (12, '0"%"'), (9, r"0\%"), "8 %"]
    path = save_workbook(tmp_path / "t.xlsx", [["a", "El"], *([1, cell] for cell in cells)])
    assert read_table(path).numbers("El").tolist() == [31, 7, -150, 12, 9, 8]
    assert read_table(path, percent="stored").texts("El")[:4] == ["0.31", "0.07", "-1.5", "12"]


def test_a_bare_fraction_among_percentages_is_refused(tmp_path, text):
    path = save_workbook(tmp_path / "t.xlsx", [["a", "El"], [1, (0.31, "0%")], [2, 0.28]])
    with pytest.raises(InputError, match=r"row 3, column 'El'.*0.28 % or 28 %.*percent = "):
        read_table(path).numbers("El")
    with pytest.raises(InputError, match=r"0\.28 % or 28 %"):
        text("a,El\n1,31%\n2,0.28\n").numbers("El")
    assert text("a,El (%)\n1,31%\n2,0.28\n").numbers("El (%)").tolist() == [31, 0.28]


def test_an_open_document_has_percentages_and_merged_cells_too(tmp_path):
    def cell(kind, value, more=""):
        start = f'<table:table-cell office:value-type="{kind}" {more}'
        shown = f"><text:p>{value}</text:p></table:table-cell>"
        return start + (shown if kind == "string" else f' office:value="{value}"/>')

    rows = [
        cell("string", "T") + cell("string", "El") + cell("string", "RA"),
        cell("float", 700, 'table:number-rows-spanned="2"')
        + cell("percentage", 0.31, 'table:number-columns-repeated="2"'),
        "<table:covered-table-cell/>" + cell("percentage", 0.2) + cell("float", 40),
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    found = read_table(tmp_path / "t.ods").matrix(["T", "El", "RA"])
    assert found.tolist() == [[700, 31, 31], [700, 20, 40]]


def test_a_formula_is_its_saved_value_or_is_named(tmp_path):
    def saved(value):
        rows = [["a", "b", "note"], [1, 2, "=A2"], [3, "=A3*2"]]
        return rewritten(save_workbook(tmp_path / "t.xlsx", rows), rb"(\*2</f>)<v ?/>", value)

    assert read_table(saved(rb"\1<v>6</v>")).numbers("b").tolist() == [2, 6]
    with pytest.raises(InputError, match="row 3, column 'b': the formula has no saved value"):
        read_table(saved(rb"\1")).numbers("b")
    with pytest.raises(InputError, match="row 3, column 'b': the formula has no saved value"):
        read_table(rewritten(saved(rb"\1<v/>"), rb"<v ?/>", b"<v>0</v>")).numbers("b")


def test_a_stray_cell_far_away_is_named_before_memory_is_taken(tmp_path):
    path = save_workbook(tmp_path / "t.xlsx", [["a", "b"], [1, 2]], CQ1048576="x")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="cell CQ1048576"):
            read_table(path)
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()
    near = read_table(save_workbook(path, [["a", "b"], [1, 2]], Z9000="x")).holding(["a", "b"])
    assert near.numbers("b").tolist() == [2]
    assert near.notes == ("Skipped 1 row with nothing in the columns used: 9000 ('x').",)


def test_powers_of_ten_are_numbers_and_a_footnote_mark_is_no_digit(text, tmp_path):
    typed = ["10²", "10⁻³", "2.5×10⁴", "3 x 10^-2", "-10^2", "1·10³"]
    table = text("a,rate\n" + "".join(f"1,{cell}\n" for cell in typed))
    assert table.numbers("rate").tolist() == [100, 0.001, 25000, 0.03, -100, 1000]
    for cell in ("455¹", "2³", "1₂", "½"):
        with pytest.raises(InputError, match=f"row 2, column 'y': '{cell}' is not a number"):
            text(f"a,y\n1,{cell}\n").numbers("y")
    raised = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "-3"))
    path = save_workbook(tmp_path / "t.xlsx", [["a", "rate"], [1, 5]], A3=2, B3=raised)
    assert read_table(path).numbers("rate").tolist() == [5, 0.001]


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("a;y;note\n1;820;0.5\n2;1.040;\n", None),
        ("a;y;note\n1;820;0,5\n2;1.040;\n", None),
        ("a\ty\n1\t820\n2\t1.040\n", None),
        ("a,y\n1,820\n2,1.040\n", None),
        ("a;y\n1,5;820\n2;1.040\n", 1040),
        ("a;y\n1.5;820\n2;1.040\n", 1.04),
        ("a;y\n1;820,5\n2;1.040\n", 1040),
        ("a,y\n1,2\n2,1.040\n", 1.04),
    ],
)
def test_only_the_columns_in_use_tell_thousands_from_decimals(content, value, text):
    if value is None:
        with pytest.raises(InputError, match=r"row 3, column 'y'.*1.04 or 1040.*--decimal ,"):
            text(content, expect=["a", "y"]).numbers("y")
        assert [text(content, decimal=mark).numbers("y")[1] for mark in ".,"] == [1.04, 1040]
    else:
        assert text(content, expect=["a", "y"]).numbers("y")[1] == value


def test_not_detected_needs_its_meaning(text):
    content = "metal,y,ee\nNd,5,ND\nFe,n.d.,90\nCo,Not detected,n.d.\n"
    with pytest.raises(InputError, match=r"row 3, column 'y'.*means = .*--means"):
        text(content).numbers("y")
    table = text(content, means={"n.d.": 0, "ee": {"n.d.": "n/a"}})
    np.testing.assert_array_equal(table.matrix(["y", "ee"]), [[5, np.nan], [0, 90], [0, np.nan]])
    assert table.texts("metal") == ["Nd", "Fe", "Co"]
    assert text(content, means={"n.d.": "failed"}).failed("y").tolist() == [False, True, True]


def test_another_code_page_is_noted_and_can_be_named(text):
    content = "Температура,y\n1,2\n"
    assert "--encoding" in text(content, "cp1251").notes[0]
    with pytest.raises(InputError, match=r"no column.*--encoding"):
        text(content, "cp1251").numbers("Температура")
    assert text(content, "cp1251", encoding="cp1251").names == ["Температура", "y"]
    with pytest.raises(InputError, match="cannot be read as latin-99"):
        text(content, encoding="latin-99")


@pytest.mark.parametrize(
    "closing",
    [
        "Mean,820,2.4,459\nSD,130,1.5,43\n",
        "Average:,,,459\n",
        "Mean,750,2,430\nSD,110,1.2,30\n",
        "Mean strength,820,2.4,459\n",
        "Min,700,1,410\nMax,1000,4,520\nn,5,5,5\n",
        "Mean ± SD,820 ± 130,2.4 ± 1.5,459 ± 43\nCV,16,63,9\n",
        "\nKeskiarvo,820,2.4,459\n",
        "Gemiddelde,820,2.4,459\nLaagste,700,1,410\n",
        "Promedio,,,459\n",
        ",820,2.4,459\n,130.4,1.52,43.1\n",
        "Mean ± SD,820 ± 130,2.4 ± 1.5,459 ± 43\n",
        "\n,820,2.4,459\n,130.4,1.52,43.1\n",
        "\nMean,750,2,430\nStd. dev.,50,1,20\n",
    ],
)
def test_summaries_are_skipped_and_named(closing, text):
    table = text(SAMPLES + closing)
    assert table.numbers("y").tolist() == YS
    assert table.notes[0].startswith(f"Skipped {len(closing.strip().splitlines())} row")


@pytest.mark.parametrize(
    "content",
    [
        SAMPLES.replace("y\n", "y\nAverage,820,2.4,459\nStd,130,1.5,43\n"),
        SAMPLES.replace("A5,700,4,430", "Snitt,850,2,466.25\nAvvik,129,1.4,46.1\nA5,700,4,430"),
        SAMPLES.replace("A3,", "Mean of week 1,750,1.5,432.5\nA3,"),
        re.sub(r"(?m)^\w+,", "", SAMPLES) + "\n820,2.4,459\n130.4,1.52,43.1\n",
    ],
)
def test_summaries_are_found_wherever_they_stand(content, text):
    assert text(content).numbers("y").tolist() == YS


def test_the_centre_of_a_design_is_no_mean(text):
    assert len(text("run,a,b,y\n1,10,1,20\n2,30,1,40\n3,10,3,30\n4,30,3,50\n5,20,2,35\n")) == 5


@pytest.mark.parametrize(
    "content",
    [
        "Operator,AB\nInstrument,GC,serial,4411\n\n" + SAMPLES,
        "Goal,y,in,MPa\n" + SAMPLES,
        "# units: none, K, h, MPa\n" + SAMPLES,
        SAMPLES.replace("id,T,t,y", "id,T,450,y"),
        SAMPLES.replace(",", "|"),
    ],
)
def test_one_wanted_column_shows_where_the_header_is(content, text):
    assert text(content, expect=["y"]).numbers("y").tolist() == YS


def test_a_table_on_its_side_is_not_read_as_one(text):
    with pytest.raises(InputError, match="no column 'y'"):
        text("id,a,b,c\nT,700,800,900\ny,1,2,3\nz,4,5,6\n", expect=["y"]).numbers("y")


def test_a_unit_may_stand_in_the_cells_if_most_have_it(text):
    table = text("T,t,mould\n60 °C,30 min,3 A\n80°C,2,4 A\n90,4,13 X\n")
    assert (table.numbers("T").tolist(), table.is_numeric("mould")) == ([60, 80, 90], False)
    with pytest.raises(InputError, match="'30 min' is not a number"):
        table.numbers("t")
    with pytest.raises(InputError, match="among percentages"):
        text("a,y\n1,31 %\n2,25 %\n3,0.28\n").numbers("y")


def test_a_ditto_mark_is_no_level(text):
    with pytest.raises(InputError, match=r"row 3, column 'gas'.*the cell above"):
        text('gas,y\nAr,1\n"""",2\n').labels("gas")


def test_summaries_between_samples_are_skipped(text):
    table = text("id,T,y\na,700,4\nb,700,6\nmean,700,5\nc,800,7\nd,800,11\nmean,800,9\ne,900,2\n")
    assert table.numbers("y").tolist() == [4, 6, 7, 11, 2]
    assert table.notes == ("Skipped 2 rows of summaries: 4 ('mean'), 7 ('mean').",)


@pytest.mark.parametrize(
    "closing",
    [
        "SD,950,2,500\n",
        "Mean,1000,4,600\nA7,700,2,400\n",
        "Total,900,2,470\n",
        "Mean,1000,4,600\nSD,800,4,515\n",
        "N,900,2,470\nSe,800,4,515\n",
        "SD,950,2,500\nFD,700,2,400\nSD,800,1,440\nSD,900,1,\n",
    ],
)
def test_samples_with_the_names_of_summaries_are_kept(closing, text):
    assert len(text(SAMPLES + closing)) == 5 + closing.count("\n")


def test_a_row_that_could_be_either_needs_the_key(text):
    content = SAMPLES + "Mean,820,2.4,530\n"
    with pytest.raises(InputError, match=r"row 7, column 'id': 'Mean' could be.*--summaries"):
        text(content)
    assert [len(text(content, summaries=labels)) for labels in ([], ["mean"])] == [6, 5]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("id,Anneal,,y\n,Temp (°C),Time (h),", ["id", "Temp (°C)", "Time (h)", "y"]),
        ("id,Anneal,Anneal,y\n,Temp,Time,", ["id", "Temp", "Time", "y"]),
        (",Anneal,Age,\nid,T,T,y", ["id", "Anneal T", "Age T", "y"]),
        ("id,T,y,\n,,mean,sd", ["id", "T", "y mean", "y sd"]),
        ("id,Anneal,,y\n,T,t,\n,°C,h,MPa", ["id", "T", "t", "y"]),
        ("id,T,t,y\n-,[°C],[h],[MPa]", ["id", "T", "t", "y"]),
        ("Run,Settings,,Result\nid,T,t,y", ["id", "T", "t", "y"]),
        ("id,T,t,y\n,-,-,-", ["id", "T", "t", "y"]),
        ("id,T,dure\u0301e,y\0", ["id", "T", "dur\xe9e", "y"]),
        ("id,T,,y", ["id", "T", "column C", "y"]),
    ],
)
def test_every_column_under_a_header_of_several_rows_is_read(header, names, text):
    for expect in ([], names[1:]):
        table = text(SAMPLES.replace("id,T,t,y", header), expect=expect)
        assert table.names == names
        assert table.matrix(names[1:])[[0, -1]].tolist() == [[700, 1, 410], [700, 4, 430]]


def test_a_column_is_also_found_by_its_group_or_unit(text):
    table = text("id,Anneal,,y\n,Temp,Time,MPa\nA1,700,1,410 MPa\nA2,800,2,455\n")
    found = table.matrix(["Anneal", "Anneal Time", "y (MPa)"])
    assert found.tolist() == [[700, 1, 410], [800, 2, 455]]


def test_names_above_text_are_a_header_but_a_first_sample_of_words_is_none(text):
    table = text("Reagents,,y\nSolvent,Base,\nTHF,NaH,40\nDMF,KOH,50\n")
    assert (table.names, table.rows) == (["Solvent", "Base", "y"], [3, 4])
    assert table.notes == ("Rows 1, 2 are read as the header.",)
    assert text("T,y\nRT,failed\n40,50\n").rows == [2, 3]
    assert text("Anneal,,YS\nT,t,MPa\n700,1,400\n", expect=["YS"]).numbers("YS").tolist() == [400]


def test_a_header_pasted_along_with_rows_is_skipped(text):
    table = text(SAMPLES + "id,T,t,y\nA6,800,1,445\n* measured twice\n")
    assert table.numbers("y").tolist() == [*YS, 445]
    assert "7 ('id'), 9 ('* measured twice')" in table.notes[0]


@pytest.mark.parametrize(
    "pair",
    [
        "air|Air", "forming gas|Forming  Gas", "NaOH|NAOH", "Ar|ar", "no|NO", "H₂O|H2O", "air|air.",
        "mould 1|Mould1", "n-butanol|n butanol", "caf\xe9|cafe\u0301", "5 min|5 Min", "THF|thf",
    ],
)  # fmt: skip
def test_spellings_of_one_thing_are_merged(pair):
    one, other = pair.split("|")
    assert merge_spellings([other, one, one]) == {one: one, other: one}


@pytest.mark.parametrize(
    "pair",
    [
        "c1ccccc1|C1CCCCC1", "Cc1ccncc1|CC1CCNCC1", "Co|CO", "HF|Hf", "PbS|PBS", "TiN|tin",
        "CoCl2|COCl2", "Co foil|CO foil", "5 mM|5 mm", "2 mPa|2 MPa", "n-butyl|N-butyl", "A|a",
        "1-2|12", "R1_10|R11_0", "10²|102", "Al-3Ti|Al3Ti", "1.5|15",
    ],
)  # fmt: skip
def test_spellings_that_can_be_two_things_stay_two(pair):
    texts = pair.split("|")
    assert merge_spellings(texts) == dict(zip(texts, texts, strict=True))


def test_a_table_problem_says_what_it_leaves_out_and_takes_the_keys(tmp_path):
    path, said = tmp_path / "t.csv", []
    path.write_text(";gas;y\n0;Co;820\n1;CO;1.040\n2;air;n.d.\n3;air;0\n4;Air;9\n5;Ar;\n")
    problem = table_problem(path, "maximize", decimal=",", means={"n.d.": 0}, say=said.append)
    assert [problem.objective({"gas": gas}) for gas in ("Co", "CO", "air")] == [820, 1040, 3]
    assert [line.removeprefix(f"{path}: ") for line in said] == [
        "Skipped 1 row with no value of 'y': 7 ('5').",
        "Columns not used: 'column A'.",
        "'Air' is read as 'air'.",
    ]


def test_a_table_is_written_in_a_dialect(tmp_path):
    names, rows = ["gas", "El"], [["Ar, dry", 12.5], ["N2", None]]
    write_table(tmp_path / "t.csv", names, rows, Dialect(";", ","))
    assert (tmp_path / "t.csv").read_text() == "gas;El\nAr, dry;12,5\nN2;\n"
    write_table(tmp_path / "t.xlsx", names, rows, Dialect(percents=frozenset(["El"])))
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx").active["B"][1:]
    assert [(c.value, "%" in c.number_format) for c in cells] == [(0.125, True), (None, True)]


NAMES = ["Temp (°C)", "Größe (µm)", "Durée", "El (%)", "YS"]
LEVELS = ["Co", "CO", "c1ccccc1", "C1CCCCC1", "Ar, dry", "a;b", 'the "new" one', "SD"]


def laid_out(rng, columns, number):
    """Return the rows of a sheet that shows these columns, with what people put around them."""
    names = ["Sample", *columns]
    header = [names]
    if (form := rng.integers(4)) == 1:
        header = [names, ["", "", *["unit"] * (len(names) - 2)]]
    elif form == 2:
        header = [["Sample", "Level", "Made at", "", *names[4:]], ["", "", *names[2:4]]]
    elif form == 3:
        header = [["", "Settings", *[""] * (len(names) - 3), "Result"], names]
    values = list(columns.values())
    body = [
        [f"S{i}", level, *map(number, names[2:], numbers)]
        for i, (level, *numbers) in enumerate(zip(*values, strict=True))
    ]
    if rng.random() < 0.3:
        body.insert(rng.integers(1, len(body)), [])
    statistics = {"Mean": np.mean, "Std dev": np.std, "Total": np.sum, "Max": np.max}
    labels = rng.permutation(list(statistics))[: rng.integers(3)].tolist()
    closing = [
        [label, "", *(number(n, round(statistics[label](columns[n]), 2)) for n in names[2:])]
        for label in labels
    ]
    titles = [[], [["Trials, March 2026"], []], [["Operator", "AB"], ["Rig", "2"], []]]
    rows = titles[rng.integers(3)] + header + body + [[]] * int(rng.integers(2)) + closing
    return [row + [""] * (len(names) - len(row)) for row in rows]


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.sampled_from([",", ";", "\t", "workbook"]))
def test_random_tables_in_many_forms_read_as_they_show(tmp_path_factory, seed, kind):
    rng = np.random.default_rng(seed)
    size, names = rng.integers(3, 12), rng.permutation(NAMES)[: rng.integers(3, 6)].tolist()
    columns = {"Level": rng.choice(LEVELS, size).tolist()}
    for name in names:
        numbers = rng.uniform(-0.2, 1, size) * 10.0 ** rng.integers(1, 6)
        columns[name] = numbers.round(rng.integers(3)).tolist()
    columns[names[0]][0] = 2.5  # shows the decimal mark
    path = tmp_path_factory.getbasetemp() / ("shown.xlsx" if kind == "workbook" else "shown.csv")
    if kind == "workbook":
        codes = {name: str(rng.choice(["General", "0.0%", "#,##0.00", '0"%"'])) for name in names}
        rows = laid_out(rng, columns, lambda n, v: (v / 100 if codes[n] == "0.0%" else v, codes[n]))
        margin = [""] * rng.integers(3)
        save_workbook(path, [margin + row for row in rows])
    else:
        mark = rng.choice([".", ","])
        group = rng.choice(["", "\xa0", "." if mark == "," else ","])

        def typed(name, value):
            digits = f"{value:,.2f}".rstrip("0").rstrip(".")
            sign = " %" if "%" in name and seed % 2 else ""
            return digits.translate({ord(","): group, ord("."): mark}) + sign

        text = io.StringIO()
        quoting, end = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
        writer = csv.writer(text, delimiter=kind, quoting=int(quoting), lineterminator=end)
        writer.writerows(laid_out(rng, columns, typed))
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        path.write_bytes(text.getvalue().encode(encoding))
    for expect in (list(columns), []):
        table = read_table(path, expect=expect).holding(list(columns))
        assert table.names == ["Sample", *columns]
        assert table.texts("Level") == columns["Level"]
        np.testing.assert_allclose(table.matrix(names).T, [columns[n] for n in names], rtol=1e-13)
