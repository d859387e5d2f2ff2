"""The manual's examples run. A block whose first line is `# name` is that file, and the others are one program."""

import re
import subprocess
import sys

import pytest

from basic_model.configuration.config import read_config
from basic_model.training.config import RunConfig
from scripts import settings_page
from tests.helpers.runs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(?:python|yaml)\n(?:# (\w+\.\w+)\n)?(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = ""
    for name, text in BLOCK.findall(page.read_text("utf-8")):
        if name:
            (tmp_path / name).write_text(text)
        else:
            program += text
    if "basic_model.compat" in program:  # it changes its process
        subprocess.run([sys.executable, "-c", program], check=True)
    else:
        exec(program, {"__name__": "example"})
    for file in tmp_path.glob("*.yaml"):
        if "agent:" in file.read_text():
            assert RunConfig.checked(read_config(file)).agent


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_settings_page_is_current():
    assert settings_page.PAGE.read_text("utf-8") == settings_page.page(), "Run: python -m scripts.settings_page"
