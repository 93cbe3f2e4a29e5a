"""The manual's links lead somewhere, and it leaves out no page, flag or statistic."""

import re
from dataclasses import fields

import pytest
from markdown_pages import DOCS, prose
from support import ROOT

from bufferize import Statistics
from bufferize.cli import SUBCOMMANDS

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md"))]


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))) if "://" not in link]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_a_broken_link_is_seen(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "# `--a=b` c\n[1](#--ab-c) [`2`](page.md#d) [3](none.md)\n```sh\n# d\n```"
    )
    assert [resolves(page, link) for link in links(page)] == [True, False, False]


def test_the_index_lists_every_page():
    assert {page.name for page in DOCS.glob("*.md")} - set(links(DOCS / "README.md")) == {"README.md"}


def test_the_readme_takes_its_figures_from_the_pages_that_measure_them():
    checked = 0
    for row in re.findall(r"^\|.*", prose(ROOT / "README.md").partition("\n## ")[0], re.MULTILINE):
        if link := re.search(r"\]\((.*?)#", row):
            measured = prose(ROOT / link[1])
        for figure in re.findall(r"\| (\d+[.,]\d+) ", row):
            assert f"| {figure} |" in measured, row
            checked += 1
    assert checked


def test_every_flag_is_described(invoke):
    lines = re.findall(r"^  (--.*)", invoke("--help")[1], re.MULTILINE)
    described = set(re.findall(r"--[\w-]+", " ".join(map(prose, PAGES))))
    assert lines and [line for line in lines if described.isdisjoint(re.findall(r"--[\w-]+", line))] == []


def test_every_subcommand_and_statistic_is_on_the_command_page():
    page = prose(DOCS / "command.md")
    assert [name for name in (*SUBCOMMANDS, *(one.name for one in fields(Statistics))) if f"`{name}`" not in page] == []
