import zipfile
from datetime import datetime

import openpyxl
import pytest
import xlwt

from pleura import load_cohort
from pleura.cohorts.loading import load_inputs
from pleura.cohorts.subjects import SubjectRule
from pleura.errors import CohortError

HEADER = ["path", "label", "subject", "bmi"]


def rows(**changes):
    """Two rows, with the second one's cells changed."""
    second = dict(zip(HEADER, ["clips/b.mp4", "y", "p2", 30], strict=True)) | changes
    return [HEADER, ["clips/a.mp4", "x", 7, 21.5], list(second.values())]


def write_xlsx(path, table, hidden=(), merged=False):
    book = openpyxl.Workbook()
    for row in table:
        book.active.append(row)
    book.active["C2"].number_format = "000"
    for number in hidden:
        book.active.row_dimensions[number].hidden = True
    if merged:
        book.active.merge_cells("B2:B3")
    book.save(path)


def write_xls(path, table, hidden=(), merged=False):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Scans", cell_overwrite_ok=True)
    for down, row in enumerate(table):
        for across, value in enumerate(row):
            shown_as = (
                "D-MMM" if isinstance(value, datetime) else "000" if value == 7 else "General"
            )
            sheet.write(down, across, value, xlwt.easyxf(num_format_str=shown_as))
    for number in hidden:
        sheet.row(number - 1).hidden = True
    if merged:
        sheet.merge(1, 2, 1, 1)
    book.save(path)


def write_ods(path, table, hidden=(), merged=False):
    def cell(value):
        span = ' t:number-rows-spanned="2"' if merged and value == "x" else ""
        if isinstance(value, datetime):
            kind = f'o:value-type="date" o:date-value="{value:%Y-%m-%d}"'
        elif not isinstance(value, str):
            kind = f'o:value-type="float" o:value="{value}"'
        elif value.startswith("="):
            return f'<t:table-cell t:formula="of:{value}"/>'
        else:
            kind = 'o:value-type="string"'
        note = "<o:annotation><x:p>Checked</x:p></o:annotation>"
        shown = "007" if value == 7 else value
        return f"<t:table-cell {kind}{span}>{note}<x:p>{shown}</x:p></t:table-cell>"

    padding = '<t:table-cell t:number-columns-repeated="16000"/>'
    body = "".join(
        f'<t:table-row t:visibility="{"filter" if number in hidden else "visible"}">'
        f"{''.join(map(cell, row))}{padding}</t:table-row>"
        for number, row in enumerate(table, 1)
    )
    spaces = " ".join(
        f'xmlns:{short}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for short, name in {"o": "office", "t": "table", "x": "text"}.items()
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "content.xml",
            f'<o:document-content {spaces}><o:body><o:spreadsheet><t:table t:name="Scans">{body}'
            f'<t:table-row t:number-rows-repeated="1048000">{padding}</t:table-row>'
            "</t:table></o:spreadsheet></o:body></o:document-content>",
        )


WRITERS = {"xlsx": write_xlsx, "xls": write_xls, "ods": write_ods}


@pytest.fixture(params=WRITERS)
def load(request, folder):
    def load(table, **options):
        WRITERS[request.param](folder / f"manifest.{request.param}", table, **options)
        return load_cohort(folder, clinical="bmi")

    return load


def test_every_format_reads_as_it_is_shown(load):
    read = [(e.label, e.subject, e.clinical["bmi"]) for e in load(rows(label=""), merged=True)]
    assert read == [("x", "007", 21.5), ("x", "p2", 30)]


def test_hidden_rows_are_named(load):
    with pytest.raises(CohortError, match=r"hidden or filtered out: 3\. Are they meant"):
        load(rows(), hidden=[3])
    assert len(load([*rows(), [""]], hidden=[4])) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"subject": datetime(2024, 3, 1)}, "C3.*turned into a date"),
        ({"label": datetime(2024, 1, 2)}, "B3.*turned into a date"),
        ({"subject": 1.23456789012345e17}, "C3.*rounded to 15 digits"),
    ],
)
def test_damaged_cells_of_a_workbook_are_named(load, change, message):
    with pytest.raises(CohortError, match=message):
        load(rows(**change))


@pytest.mark.parametrize("kind", ["xlsx", "ods"])
def test_a_formula_that_was_never_calculated_is_named_if_it_is_used(folder, kind):
    WRITERS[kind](path := folder / f"study.{kind}", rows(bmi="=1+1"))
    with pytest.raises(CohortError, match=r"(?s)'bmi'.*D3.*no stored value"):
        load_cohort(path, clinical="bmi")
    assert len(load_cohort(path)) == 2


@pytest.mark.parametrize("calculated", [True, False])
def test_a_stored_zero_counts_only_if_it_was_calculated(folder, calculated):
    write_xlsx(folder / "draft.xlsx", rows(bmi="=1-1"))
    with (
        zipfile.ZipFile(folder / "draft.xlsx") as old,
        zipfile.ZipFile(folder / "s.xlsx", "w") as new,
    ):
        for name in old.namelist():
            markup = old.read(name).replace(b"</f>", b"</f><v>0</v>")
            new.writestr(name, markup.replace(b'fullCalcOnLoad="1"', b"") if calculated else markup)
    if calculated:
        assert load_cohort(folder / "s.xlsx", clinical="bmi").entries[1].clinical == {"bmi": 0}
    else:
        with pytest.raises(CohortError, match="no stored value"):
            load_cohort(folder / "s.xlsx", clinical="bmi")


def test_a_hidden_column_does_not_win_over_a_visible_one(folder):
    book = openpyxl.Workbook()
    for row in (["path", "label", "diagnosis"], ["clips/a.mp4", "old", "new"]):
        book.active.append(row)
    book.active.column_dimensions["B"].hidden = True
    book.save(folder / "study.xlsx")
    with pytest.raises(CohortError, match="'label' and 'diagnosis'"):
        load_cohort(folder / "study.xlsx")


def as_csv(**changes):
    return "\n".join(";".join(map(str, row)) for row in rows(**changes))


@pytest.mark.parametrize(
    ("column", "text", "message"),
    [
        ("subject", "1.23450E+12", "scientific notation"),
        ("subject", "1,2345E+12", "scientific notation"),
        ("subject", "123456789012345000", "15 digits"),
        ("subject", "1-Mar", "date"),
        ("subject", "Sep-02", "date"),
        ("subject", "#####", "narrow column"),
        ("label", "02. Jan", "date"),
        ("label", "1/2/2024", "date"),
        ("label", "#REF!", "broken formula"),
        ("bmi", "=B3/C3", "no stored value"),
    ],
)
def test_damaged_cells_of_an_export_are_named(manifest, column, text, message):
    with pytest.raises(CohortError, match=rf"(?s)'{column}'.*3: .*{message}"):
        load_inputs(
            manifest(as_csv(**{column: text})),
            clinical={"bmi": "number"},
            rule=SubjectRule(),
            label=True,
        )


@pytest.mark.parametrize("subject", ["SEP-02", "12E45", "123456789012345678", "2024-01-05", "1-2"])
def test_ids_that_only_resemble_damage_are_kept(manifest, subject):
    assert load_cohort(manifest(as_csv(subject=subject))).entries[1].subject == subject


def test_what_can_be_undone_is(manifest, folder):
    (folder / "0042").mkdir()
    (folder / "0042" / "a.png").touch()
    text = as_csv(path=42, subject='="007"', bmi="#WERT!")
    entry = load_cohort(manifest(text), clinical="bmi").entries[1]
    assert (entry.path.name, entry.subject, entry.clinical) == ("0042", "007", {"bmi": None})


def test_scans_that_a_folders_manifest_passes_over_are_counted(manifest, folder):
    path = manifest("path,label,mask\nclips/a.mp4,x,clips/b.mp4")
    for cohort in (load_inputs(folder), load_cohort(folder)):
        assert "2 scans in this folder are not listed in manifest.csv" in cohort.notes[0]
    assert not load_inputs(path).notes
    manifest("path\n" + "\n".join(f"./clips/../clips/{name}.mp4" for name in "abcd"))
    assert not load_inputs(folder).notes
