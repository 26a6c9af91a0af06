"""Real browsers, which call nothing but the test's own server."""

import shutil

import pytest

FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
# All but loopback goes to a proxy that is not there.
OFFLINE = {"network.proxy.type": 1} | {
    f"network.proxy.{key}": value
    for scheme in ("http", "ssl")
    for key, value in ((scheme, "127.0.0.1"), (f"{scheme}_port", 1))
}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS.split())


@pytest.fixture
def firefox(tmp_path):
    """Through Marionette, since Playwright can drive only its own build of Firefox."""
    marionette = pytest.importorskip("marionette_driver.marionette", exc_type=ImportError)
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on PATH")
    log = str(tmp_path / "firefox.log")
    driver = marionette.Marionette(bin=program, port=0, headless=True, prefs=OFFLINE, gecko_log=log)
    try:
        driver.start_session()
        yield driver
    finally:
        driver.cleanup()
