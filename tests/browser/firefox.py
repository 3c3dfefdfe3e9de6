"""The stock Firefox, headless, with the interface of chromium.py.

`emulate_media` does nothing here, so the theme is chosen when the tab is opened. There is no `pdf`, and no `tap`.
"""

import os
import shlex
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright
from tab import watched_tab

# No name is resolved, and nothing that runs in the background asks for one.
QUIET = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.network.url": "",
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
# One page needs one process, and each spare one is slow to start.
FRUGAL = {"dom.ipc.processPrelaunch.enabled": False, "browser.newtab.preload": False}
# With this, Firefox would sooner abort than connect to another machine.
LOCAL_ONLY = {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}


@contextmanager
def open_tab(allowed, color_scheme="light", **options):
    """`allowed` is a tuple of the starts of addresses. `options` are those of a browser context."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "there is no firefox-esr or firefox on PATH"
    theme = {"layout.css.prefers-color-scheme.content-override": ["dark", "light"].index(color_scheme)}
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        launcher = Path(directory, "firefox")
        relay = shlex.join([sys.executable, str(Path(__file__).with_name("firefox_relay.py")), program])
        launcher.write_text(f'#!/bin/sh\nexec {relay} "$@"\n')
        launcher.chmod(0o700)
        browser = playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=launcher,
            firefox_user_prefs=QUIET | FRUGAL | theme,
            env={**os.environ, **LOCAL_ONLY, "HOME": directory},
        )
        yield watched_tab(browser, allowed, options)
        browser.close()
