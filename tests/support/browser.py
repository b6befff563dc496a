"""Debian's Chromium, which can reach only loopback. A console error, or a request to another origin, fails the test."""

from pathlib import Path
from urllib.parse import urlsplit

import pytest

CHROMIUM = Path("/usr/bin/chromium")
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
_PATIENCE_MS = 45_000
_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--disable-gpu",
]


class Browser:
    def __init__(self, chromium):
        self.complaints = []
        self._chromium = chromium
        self._contexts = []
        self._allowed = []

    def open(self, url, **options):
        """A page in a profile of its own. The options are Playwright's, such as `color_scheme="dark"` or `**PHONE`."""
        context = self._chromium.new_context(**{"viewport": {"width": 1280, "height": 800}} | options)
        self._contexts.append(context)
        context.set_default_timeout(_PATIENCE_MS)
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(f"{error.message}\n{error.stack}"))
        page.on("request", lambda request: self._check_origin(request.url, url))
        page.goto(url)
        return page

    def allow(self, *words):
        """Console errors that the test brings about, such as "401" or "ERR_CONNECTION_REFUSED"."""
        self._allowed += words

    def close(self):
        for context in self._contexts:
            context.close()
        assert not [each for each in self.complaints if not any(word in each for word in self._allowed)]

    def _check_origin(self, url, home):
        if urlsplit(url.removeprefix("blob:"))[:2] != urlsplit(home)[:2]:
            self.complaints.append(f"a request to another origin: {url}")


@pytest.fixture(scope="module")
def chromium():
    """Not for the whole session: Playwright's event loop would be in the way of other tests' `asyncio.run`."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not CHROMIUM.exists():
        pytest.skip("needs Debian's chromium")
    playwright.expect.set_options(timeout=_PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def browser(chromium):
    opened = Browser(chromium)
    yield opened
    opened.close()
