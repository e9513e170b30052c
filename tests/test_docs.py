import re

from loadaudit.auditor.verify.event_files import KINDS
from tests.support import ROOT


def test_the_architecture_page_lists_every_event():
    table = (ROOT / "docs" / "architecture.md").read_text().partition("## Events")[2].partition("##")[0]
    assert set(re.findall(r"`([A-Z]\w+)`", table)) == set(KINDS)
