import re
from pathlib import Path
from pkgutil import resolve_name

import matplotlib.pyplot as plt
import pytest

import probsvm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_code_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize(
    "page", list(filter(extract_code_blocks, PAGES)), ids=lambda page: page.name
)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in extract_code_blocks(page):
        exec(compile(block, page.name, "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_api_page_lists_every_export():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in probsvm.__all__ if not re.search(rf"`{name}[`(]", text)] == []


def test_paper_page_cites_existing_tests():
    text = (ROOT / "docs/paper.md").read_text(encoding="utf-8")
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", text)
    assert len(named) > 30
    for file, name in named:
        assert f"def {name}(" in (ROOT / "tests" / file).read_text(encoding="utf-8"), (file, name)


def test_paper_page_cites_existing_code():
    text = (ROOT / "docs/paper.md").read_text(encoding="utf-8")
    paths = re.findall(r"`((?:inference|linalg|models)\.[\w.]+)`", text)
    assert paths
    for path in paths:
        assert callable(resolve_name(f"probsvm.{path}"))
