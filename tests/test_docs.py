import re
import shutil
from pathlib import Path

import pytest

import pleura

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [title.lower().strip("`").replace(" ", "-") for title in headings]


def test_the_python_example_runs(edit_manifest, tmp_path, monkeypatch, capsys):
    manifest = edit_manifest(lambda table: table)
    shutil.copy(pleura.load_cohort(manifest).entries[0].path, tmp_path / "clip.mp4")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out.split()[0] in ("ok", "uncertain")
