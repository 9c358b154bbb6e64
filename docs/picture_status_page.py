"""Take docs/images/status-page.png during the demo. Needs `chromium` on the PATH."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

PICTURE = Path(__file__).with_name("images") / "status-page.png"
DEMO = [sys.executable, "-m", "streamnb", "demo", "--rate", "20", "--stay", "--http", "127.0.0.1:0"]

expect.set_options(timeout=60_000)
with subprocess.Popen(DEMO, stdout=subprocess.PIPE, text=True) as demo, sync_playwright() as playwright:
    try:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 938})
        lines = demo.stdout or ()
        page.goto(next(match[1] for line in lines if (match := re.match(r"Try your own at (\S+)", line))))
        rows = page.locator("#events li")
        rows.filter(has_text="new-number-1").get_by_role("button", name="Label as spam").click()
        expect(page.locator("#activity")).to_contain_text("Learned")
        rows.filter(has_text="new-number-2").locator(".opener").click()
        expect(page.locator("#today .chip")).to_have_text("spam")
        page.screenshot(path=PICTURE)
    finally:
        demo.terminate()
