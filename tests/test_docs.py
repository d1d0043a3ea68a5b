"""The README and the manual: their code runs, and prints what they show."""

import re

import pytest

import gamkit
from tests.manual import BLOCK, NUMBER, PAGES, ROOT, run

WITH_CODE = [page for page in PAGES if "```python" in page.read_text(encoding="utf-8")]


def words(text):
    return NUMBER.sub("#", text).split()


def numbers(text):
    return [float(number.replace(",", "")) for number in NUMBER.findall(text)]


@pytest.mark.usefixtures("fresh_session")
@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_a_pages_code_runs_and_prints_what_the_page_shows(page):
    results = list(run(page))
    assert len(results) == page.read_text(encoding="utf-8").count("```python")
    for block, printed in results:
        if block["shown"] is not None:
            assert words(printed) == words(block["shown"])
            # The last digit may round the other way on another platform.
            assert numbers(printed) == pytest.approx(numbers(block["shown"]), rel=0.02, abs=0.0011)


def test_the_readme_shows_the_quickstarts_call():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    quickstart = (ROOT / "examples" / "quickstart.py").read_text(encoding="utf-8")
    assert set(BLOCK.search(readme)["code"].splitlines()) <= set(quickstart.splitlines())


def test_the_readme_links_to_every_page_and_to_nothing_absent():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    targets = {ROOT / target for target in re.findall(r"\]\((docs/[^)#]+)", readme)}
    assert all(target.exists() for target in targets)
    assert {page.name for page in set(PAGES) - targets} == {"README.md", "index.md"}


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"^::: .*\.(\w+)$", reference, re.M))
    public = {*gamkit.__all__, *gamkit.smoothers.__all__} - set(vars(gamkit.errors))
    assert public <= listed
