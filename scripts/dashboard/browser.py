"""Headless Chromium, kept from reaching anything but loopback."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, expect, sync_playwright

from .cluster import PATIENCE_S

REPOSITORY = Path(__file__).parents[2]
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--font-render-hinting=none",
]


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    program = Path(os.environ.get("GODWIT_TOOLS", REPOSITORY / ".tools"), "bin/chromium")
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        with contextlib.closing(browser):
            yield browser
