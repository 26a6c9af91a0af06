import shutil

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pleura import PleuraError, load_cohort
from pleura.cohorts import table
from pleura.cohorts.loading import load_inputs
from pleura.errors import CohortError, UsageError

CLEAN = "path,label,subject,spo2\nclips/a.mp4,None,007,95.5\nclips/b.mp4,Œdème,7,\n"
EXPECTED = [("a.mp4", "None", "007", 95.5), ("b.mp4", "Œdème", "7", None)]


def content(path):
    cohort = load_cohort(path, clinical=["spo2"])
    assert all(entry.path.is_file() for entry in cohort)
    return [(e.path.name, e.label, e.subject, e.clinical["spo2"]) for e in cohort]


SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("95.5", "95,5"),
    "quoted decimal comma": CLEAN.replace("95.5", '"95,5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Lung study, wave 2\nFile\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "stray spaces": CLEAN.replace(",", " ,\N{NO-BREAK SPACE}"),
    "usual names": CLEAN.replace("path,label,subject,spo2", "File,DIAGNOSIS,Patient ID,SpO2"),
    "windows paths": CLEAN.replace("clips/", ".\\Clips\\").replace("a.mp4", "A.MP4"),
    "another computer's paths": CLEAN.replace("clips/", "D:\\Study\\clips\\"),
    "header twice": CLEAN.replace("clips/b", "path,label,subject,spo2\nclips/b"),
    "units": CLEAN.replace("spo2\n", "spo2\n,,,%\n"),
    "totals": CLEAN + "Total,,2,95.5\nMean,,,95.5\n",
    "not available": CLEAN.replace("7,\n", "7,N/A\n"),
    "all quoted": "".join(f'"{line}"\n'.replace(",", '";"') for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_manifest_as_people_save_it_reads_like_a_clean_one(manifest, text):
    assert content(manifest(text)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_excels_encodings(manifest, encoding):
    assert content(manifest(CLEAN, encoding)) == EXPECTED


def workbook(path, *, second_table=False):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    for title in ["Scans", "More"][: 1 + second_table]:
        sheet = book.create_sheet(title)
        for row in (["Lung study"], [], ["File", "Diagnosis", "Patient ID", "SpO2"]):
            sheet.append(row)
        sheet.append(["clips\\a.mp4", "None", 7, 0.955])
        sheet.append(["clips/b.mp4", "Œdème ", 7.0, None])
        sheet["C4"].number_format, sheet["D4"].number_format = "000", "0.0%"
    book.save(path)
    return path


def test_a_workbook_reads_as_it_is_shown(folder):
    assert content(workbook(folder / "study.xlsx")) == EXPECTED


@pytest.mark.parametrize(
    ("stored", "shown_as"),
    [(95.5, r"0.0\%"), (95.5, '0.0"%"'), (0.955, "0.0%_)"), (0.955, '0.0%;-0.0%;"none"')],
)
def test_only_a_true_percent_format_multiplies_by_100(folder, stored, shown_as):
    book = openpyxl.load_workbook(path := workbook(folder / "study.xlsx"))
    book["Scans"]["D4"], book["Scans"]["D4"].number_format = stored, shown_as
    book.save(path)
    assert content(path) == EXPECTED


def test_a_pasted_line_end_makes_no_new_class_or_patient(folder):
    book = openpyxl.load_workbook(path := workbook(folder / "study.xlsx"))
    book["Scans"]["B4"], book["Scans"]["C5"] = "None_x000D_", "7_x000D_\n"
    book.save(path)
    assert content(path) == EXPECTED


def test_two_sheets_of_scans_are_ambiguous(folder):
    with pytest.raises(CohortError, match="Scans, More"):
        load_cohort(workbook(folder / "study.xlsx", second_table=True))


def test_a_folder_stands_for_its_manifest(manifest, folder):
    manifest(CLEAN, name="Manifest.CSV")
    assert content(folder) == EXPECTED


def test_letter_case_makes_no_new_class_or_patient(manifest):
    rows = "clips/a.mp4,covid,p1\nclips/b.mp4,COVID,P1\nclips/c.mp4,covid,p1\n"
    cohort = load_cohort(manifest("path,label,subject\n" + rows))
    assert {(entry.label, entry.subject) for entry in cohort} == {("covid", "p1")}


def test_all_problems_are_listed_at_once_by_row(manifest):
    text = (
        "Title\npath,label,subject,crp\nclips/a.mp4,x,1,4\nclips/gone.mp4,x,2,5\n"
        "clips/b.mp4,,3,<5\n\nclips/c.mp4,x,,6\nclips\\a.mp4,x,5,7\nclips/d.mp4,x,6,7,5\n"
    )
    with pytest.raises(CohortError) as caught:
        load_cohort(manifest(text), clinical="crp")
    heading, *lines = str(caught.value).splitlines()
    assert "manifest.csv" in heading
    expected = [
        ("row 4", "no such file"),
        ("row 5", "'<5' is not a plain number; leave out units and signs such as <; no label"),
        ("row 7", "no patient id"),
        ("row 8", "the same file as row 3"),
        ("row 9", "5 cells under 4 headers"),
    ]
    for line, (row, problem) in zip(lines, expected, strict=True):
        assert row in line and problem in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("path,label\n", "no rows"),
        ("name,label\nclips/a.mp4,x\n", "'path'"),
        ("path,outcome\nclips/a.mp4,x\n", "--label"),
        ("path,class,diagnosis\nclips/a.mp4,x,y\n", "'class' and 'diagnosis'"),
        ('path,label,note\nclips/a.mp4,x,"5 cm\nclips/b.mp4,y,\n', "row 2 has a stray quote"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(manifest, text, message):
    with pytest.raises(CohortError, match=message):
        load_cohort(manifest(text))


def test_too_many_rows_are_refused(manifest, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 2)
    with pytest.raises(CohortError, match="at most 2 rows"):
        load_cohort(manifest(CLEAN))


def test_a_group_stands_in_for_a_missing_subject(manifest):
    (entry,) = load_cohort(manifest("path,label,group\nclips/a.mp4,x,g1\n"))
    assert entry.subject == "g1"


@pytest.fixture
def class_folders(tmp_path):
    for name in ("covid/p1_L1.mp4", "covid/P1_L2.mp4", "None/p2/p2_L1.png", "covid/Thumbs.db"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / ".DS_Store").touch()
    return tmp_path


def test_class_folders_with_a_file_name_pattern(class_folders):
    cohort = load_cohort(class_folders, subject_pattern=r"^(p\d+)_")
    assert cohort.classes == ("covid", "None")
    assert sorted(entry.subject.lower() for entry in cohort) == ["p1", "p1", "p2"]
    assert len({entry.subject for entry in cohort}) == 2


def test_a_file_that_misses_the_pattern_is_named(class_folders):
    with pytest.raises(CohortError, match=r"P1_L2.mp4: does not match"):
        load_cohort(class_folders, subject_pattern=r"(p\d+)_L1")


def test_each_file_a_patient(class_folders, manifest):
    cohort = load_cohort(class_folders, each_file_a_patient=True)
    assert len({entry.subject for entry in cohort}) == len(cohort)
    with pytest.raises(UsageError, match="has patient ids"):
        load_cohort(manifest(CLEAN), each_file_a_patient=True)


def test_inputs_to_predict_keep_their_order_and_have_no_label(manifest, folder):
    cohort = load_inputs([folder / "clips" / "d.mp4", manifest(CLEAN), folder / "clips"])
    assert [entry.path.stem for entry in cohort] == list("dababcd")
    assert not any(entry.label for entry in cohort)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@given(data=st.data())
def test_an_altered_manifest_gives_a_cohort_or_a_clear_error(folder, kind, data):
    path = folder / f"altered.{kind}"
    original = CLEAN.encode() if kind == "csv" else workbook(path).read_bytes()
    start = data.draw(st.integers(0, 1000)) * len(original) // 1000
    end = start + data.draw(st.sampled_from([0, 1, 9, 10**6]))
    path.write_bytes(original[:start] + data.draw(st.binary(max_size=4)) + original[end:])
    try:
        assert all(entry.label for entry in load_cohort(path, clinical="spo2"))
    except PleuraError as error:
        assert path.name in str(error)


def test_a_cell_merged_downwards_fills_its_rows(folder):
    book = openpyxl.Workbook()
    for row in (
        ["path", "label", "subject", "group"],
        ["clips/a.mp4", "x", 1, "twins"],
        ["clips/b.mp4", "x", 2],
        ["clips/c.mp4", "x", 3],
    ):
        book.active.append(row)
    book.active.merge_cells("D2:D3")
    book.save(folder / "merged.xlsx")
    assert [entry.group for entry in load_cohort(folder / "merged.xlsx")] == ["twins", "twins", ""]


def test_another_computers_paths_never_fall_onto_one_file(manifest):
    text = "path\nC:\\scans\\one\\clips\\a.mp4\nC:\\scans\\two\\clips\\a.mp4\n"
    assert [entry.problems for entry in load_inputs(manifest(text))] == [("no such file",)] * 2


def test_a_column_that_the_user_names_is_not_swapped_for_another(manifest):
    with pytest.raises(CohortError, match="no column 'pathology'"):
        load_cohort(manifest(CLEAN), label="pathology")
    with pytest.raises(UsageError, match="leave out --subject-pattern"):
        load_cohort(manifest(CLEAN), subject_pattern="(.)")


def test_folders_of_a_split_are_not_classes(class_folders):
    (class_folders / "covid").rename(class_folders / "train")
    with pytest.raises(CohortError, match="--test"):
        load_cohort(class_folders)


def test_an_empty_folder_among_inputs_is_one_bad_row(folder):
    (folder / "empty").mkdir()
    cohort = load_inputs([folder / "empty", folder / "clips"])
    assert [bool(entry.problems) for entry in cohort] == [True] + [False] * 4


def test_spellings_of_a_zone_are_one_zone(tmp_path):
    zones = ["L1", "L1", "l 1", "L-1", "Left side", "Left side", "left_side", "1-2", "12"]
    (manifest := tmp_path / "zones.csv").write_text(
        "path,Lung zone\n" + "".join(f"{row}.png,{zone}\n" for row, zone in enumerate(zones))
    )
    read = [entry.zone for entry in load_inputs(manifest)]
    assert read == ["L1"] * 4 + ["Left side"] * 3 + ["1-2", "12"]


@pytest.fixture
def slices(tmp_path):
    """Two class folders, each with one series of numbered pictures."""
    down, across = np.mgrid[-1:1:64j, -1:1:64j]
    for label in ("benign", "malignant"):
        (series := tmp_path / "ct" / label / "p1").mkdir(parents=True)
        for number in range(4):
            body = np.hypot(down, across) < 0.7 + number / 100
            Image.fromarray(np.uint8(body * 200)).save(series / f"{number}.png")
    return tmp_path / "ct"


def test_numbered_pictures_are_one_series_only_for_ct(slices):
    assert [len(entry.series) for entry in load_cohort(slices, modality="ct")] == [4, 4]
    assert len(load_cohort(slices)) == 8
    assert len(load_cohort(slices, modality="ct", each_file_a_patient=True)) == 8
    (slices / "manifest.csv").write_text("path,label\nbenign/p1,x\n")
    cohort = load_inputs(slices, modality="ct")
    assert len(cohort.entries[0].series) == 4 and not cohort.entries[0].problems
    assert "1 scan in this folder is not listed" in cohort.notes[0]


def test_a_zip_serves_as_class_folders_and_in_a_manifest(slices, tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", slices)
    assert [entry.label for entry in load_cohort(archive, modality="ct")] == ["benign", "malignant"]
    shutil.make_archive(tmp_path / "one", "zip", slices / "benign")
    rows = "path,label\none.zip,x\nall.zip\\benign\\p1,x\nall.zip/malignant/p1/0.png,y\n"
    (tmp_path / "zips.csv").write_text(rows)
    cohort = load_cohort(tmp_path / "zips.csv", modality="ct")
    assert [len(entry.series) for entry in cohort] == [4, 4, 1]
