import re
from pathlib import Path

from docs.generate import render_pages

PROJECT_ROOT = Path(__file__).parents[2]


def test_generated_reference_tables_are_up_to_date():
    pages = render_pages()
    assert len(pages) == 5
    stale_pages = [page.name for page, text in pages.items() if page.read_text("utf-8") != text]
    assert stale_pages == [], "run: python -m docs.generate"


def test_relative_links_point_to_existing_files():
    pages = [*PROJECT_ROOT.glob("*.md"), *PROJECT_ROOT.glob("docs/*.md")]
    links = [
        (page, target)
        for page in pages
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text("utf-8"))
    ]
    assert links
    assert [(page.name, target) for page, target in links if not (page.parent / target).exists()] == []


def list_heading_anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_link_anchors_point_to_existing_headings():
    links = [
        (page.parent / (target or page.name), anchor)
        for page in [*PROJECT_ROOT.glob("*.md"), *PROJECT_ROOT.glob("docs/*.md")]
        for target, anchor in re.findall(r"\]\(([^):#]*)#([^)]+)\)", page.read_text("utf-8"))
    ]
    assert links
    assert [(page.name, anchor) for page, anchor in links if anchor not in list_heading_anchors(page)] == []
