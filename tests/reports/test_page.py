import base64
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import pleura

HOSTILE = "<script>alert(1)</script> $x_$"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


@pytest.fixture
def result(edit_manifest, quick):
    def rename(table):
        table["subject"] += HOSTILE
        return table.replace({"rds": HOSTILE, "synthetic-site-a": HOSTILE})

    cohort = pleura.load_cohort(edit_manifest(rename), clinical="gestational_age")
    return pleura.evaluate(cohort, "dtcwt-lda", settings=quick)


def test_the_page_tells_the_whole_result(result):
    text = Page(result.html).text
    figure = result.metrics["scan"]["balanced_accuracy"]
    assert f"On 18 patients that it had not seen, dtcwt-lda got {figure['value']:.0%}" in text
    for part in (
        *("synthetic", "not a medical device", "36 scans of 18 patients", "Confusion matrices"),
        *("ROC curves", "feature count", "co-occurrence", "on gestational_age alone"),
        *("worst mistakes", "grey_levels", f"pleura {pleura.__version__}"),
    ):
        assert part in text


def test_the_page_needs_no_other_file_and_users_text_stays_text(result):
    page = Page(result.html)
    assert "script" not in page.tags and HOSTILE in page.text
    assert len(page.addresses) > 3
    assert all(address.startswith(("data:image/", "#")) for address in page.addresses)
    first = next(address for address in page.addresses if address.startswith("data:"))
    roc = ElementTree.fromstring(base64.b64decode(first.partition(",")[2]))
    assert HOSTILE in "".join(roc.itertext())


def test_each_source_has_its_own_results(result, synthetic_manifest):
    rows = result.predictions.assign(
        source=pd.read_csv(synthetic_manifest)["source"].replace("synthetic-site-a", HOSTILE),
        right=lambda table: table["prediction"] == table["label"],
    )
    table = "".join(Page(result.html).text.partition("Each source, by scan")[2].split())
    assert rows["source"].nunique() > 1
    for source, own in rows.groupby("source"):
        parts = [*(part for _, part in own.groupby("label")["right"]), own["right"]]
        cells = [f"{part.sum()} of {len(part)}" for part in parts]
        assert "".join([source, *cells]).replace(" ", "") in table


def test_results_are_given_for_each_clinical_category(edit_manifest, quick):
    manifest = edit_manifest(lambda table: table.assign(sex=np.resize(["F", "M", "M"], len(table))))
    cohort = pleura.load_cohort(manifest, clinical="sex")
    result = pleura.evaluate(cohort, "dtcwt-lda", settings=quick, stress=0)
    right = (result.predictions["prediction"] == result.predictions["label"]).to_numpy()
    table = Page(result.html).text.partition("Each sex, by scan")[2].partition("test fold")[0]
    assert (
        f"{right[::3].sum()} of 12" in table and f"{right.sum() - right[::3].sum()} of 24" in table
    )


def test_features_are_named_in_words(result):
    page, feature = Page(result.html), result.biomarkers["feature"][0]
    words = result.evaluation.results[0].recipe.in_words(feature)
    assert f"{words.capitalize()} {feature}" in page.text


def test_only_the_private_page_names_or_shows_a_scan(edit_manifest, quick, tmp_path):
    def with_a_copy_a_lost_file_and_names(table):
        copy = shutil.copy(table["path"][0], tmp_path / "ACC55121.mp4")
        renamed = {table["subject"][0]: "MRN-4711", table["path"][0]: str(copy)}
        table.loc[len(table)] = table.loc[0].replace(renamed)
        table.loc[len(table)] = table.loc[1].replace(table["path"][1], "MUELLER_19190407.dcm")
        return table.assign(nurse=table["subject"])

    manifest = edit_manifest(with_a_copy_a_lost_file_and_names)
    cohort = pleura.load_cohort(manifest, clinical="nurse", allow_missing_files=True)
    result = pleura.evaluate(cohort, "dtcwt-lda", settings=quick, stress=0, skip_bad=True)
    result.save(tmp_path / "out")
    shared = result.html + (tmp_path / "out" / "metrics.json").read_text()
    for entry in cohort:
        assert entry.path.stem not in shared and entry.subject not in shared
    assert "image/png" not in shared and "row 39" in result.html
    private = Page((tmp_path / "out" / "private.html").read_text())
    assert all(part in private.text for part in ("Do not pass", "MUELLER", "MRN-4711", "row 39"))
    wrong = (result.predictions["prediction"] != result.predictions["label"]).sum() - 1
    assert 0 < sum("image/png" in address for address in private.addresses) == min(wrong, 12)


def test_a_result_shows_itself_in_a_notebook(result):
    assert Page(result._repr_html_()).tags == ["iframe"]
