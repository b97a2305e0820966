"""docs/faults.md. The test runs on each release, so the page is the same whichever makes it."""

from pathlib import Path

from tools.testing import fault_page

PAGE = Path(__file__).parents[2] / "docs/faults.md"


def test_the_page_is_what_the_records_give():
    is_same = PAGE.read_text(encoding="utf-8") == fault_page.page()
    assert is_same, f"run {fault_page.HOW_TO_REWRITE}"
