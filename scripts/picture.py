"""Draw the README's picture from a real check: python -m scripts.picture. It needs Chromium."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import mstack

ROOT = Path(__file__).parent.parent
ANSWER = "The crossing takes 45 minutes. An adult return ticket costs £18. There is free wifi on board."
STYLE = (
    "body{font:15px/1.4 sans-serif;margin:14px 18px}p,ul{margin:6px 0}details:nth-of-type(n+2){display:none}"
)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, sync_playwright() as browsers:
        result = mstack.Stack(home=home).check(ANSWER, context=ROOT / "examples" / "ferry.md")
        browser = browsers.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 940, "height": 100}, device_scale_factor=1.5)
        page.set_content(f"<style>{STYLE}</style>{result._repr_html_()}")
        page.screenshot(path=ROOT / "docs" / "checked.png", full_page=True)
