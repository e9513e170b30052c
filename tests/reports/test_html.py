"""The page, in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from loadaudit.auditor.report.formats import render
from loadaudit.auditor.report.model import Report
from tests.reports import samples

FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--dump-dom", "--window-size=1100,800",
]  # fmt: skip


def evaluate(tmp_path, report, script, *flags):
    """The page allows no script, so the test takes that policy out to add its own."""
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("Chromium is not installed")
    page, policies = re.subn("<meta http-equiv[^>]*default-src 'none'[^>]*>", "", render(report, "html"))
    assert policies == 1
    probe = (
        f"<script>const $ = s => [...document.querySelectorAll(s)]; document.title = JSON.stringify({script})</script>"
    )
    (tmp_path / "page.html").write_text(page + probe)
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    command = [
        browser,
        *FLAGS,
        *as_root,
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "page.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom, re.DOTALL)[1]))


def test_a_thousand_findings_filter_by_verdict(tmp_path):
    verdicts = ["confirmed"] * 100 + ["not-reached"] * 900
    report = Report(findings=[samples.finding(str(n), verdict=verdict) for n, verdict in enumerate(verdicts)])
    script = "$('label').map(label => (label.click(), $('.finding').filter(each => each.offsetParent).length))"
    assert evaluate(tmp_path, report, script) == [1000, 100, 900]


def test_hostile_text_makes_no_element_and_the_charts_are_drawn(tmp_path):
    script = """[$('script, img, [src], a[href^=http]').length, $('h1')[0].getBoundingClientRect().top < 200,
        $('polyline').filter(line => line.getBBox().width > 100).length, document.body.scrollWidth <= innerWidth]"""
    assert evaluate(tmp_path, samples.hostile(), script) == [1, True, 5, True]


def test_light_and_dark(tmp_path):
    script = "+getComputedStyle(document.body).backgroundColor.match(/\\d+/)"
    assert evaluate(tmp_path, Report(), script) > 200
    assert evaluate(tmp_path, Report(), script, "--blink-settings=preferredColorScheme=0") < 50
