"""Draws report.png, the top of the report that `ssol demo` wrote, with Chromium."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.set_viewport_size({"width": 1100, "height": 1115})
    page.goto(Path("ssol-demo/report.html").resolve().as_uri())
    page.select_option("#channel", label="temperature")
    page.screenshot(path=Path(__file__).with_suffix(".png"))
