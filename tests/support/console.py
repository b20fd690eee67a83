"""A real browser, and a deployment with both the maintenance and the sales-cards examples in it.

The slow imports wait until they are needed, which in the quick tests is never.
"""

import re
import select
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from operator import attrgetter

import pytest
import yaml

from support import missing, sales_cards
from support.deployment import Deployment
from support.services import require_mark
from support.waits import eventually

# The provider's sign-in page names a style sheet on another host, and Chromium has errands of its own.
_LOOPBACK_ONLY = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--no-proxy-server",
]
# Half of its time would go on an emulated graphics card, spare processes and an address bar that nobody sees.
_FRUGAL = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=PreloadTopChromeWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    "SpareRendererForSitePerProcess,RenderDocument,PaintHolding",
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    require_mark("a browser")
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium") or missing("Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*_LOOPBACK_ONLY, *_FRUGAL])
        yield browser
        browser.close()


@contextmanager
def provider(claims):
    """An OpenID Connect provider that takes any name. `claims` are by name. Yields the issuer."""
    from oidc_provider_mock import User, run_server_in_thread

    users = [User(sub=name, claims=its_own) for name, its_own in claims.items()]
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread(user_claims=users) as server:
        if sys.version_info < (3, 12):
            _bring_up_to_date(patch)
        yield f"http://localhost:{server.server_port}"


def _bring_up_to_date(patch):
    """The provider's last release for Python 3.11 was written for an earlier Authlib."""
    from authlib.oauth2 import OAuth2Request
    from oidc_provider_mock._app import OpenIDCode

    for name in ("data", "redirect_uri"):
        patch.setattr(OAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    for name, answer in {
        "get_client_claims": lambda code, _: {"iss": code.get_jwt_config(None)["iss"]},
        "resolve_client_private_key": lambda code, _: code.get_jwt_config(None)["key"],
    }.items():
        patch.setattr(OpenIDCode, name, answer)


def both_examples(root, servers, cmms):
    deployment = Deployment(root, servers, effects=True)
    for folder in ("contracts", "policies", "tables"):
        shutil.copytree(sales_cards.EXAMPLE / folder, root / folder, dirs_exist_ok=True)
    deployment.configure(**yaml.safe_load((sales_cards.EXAMPLE / "fivegate.yaml").read_text()))
    crm = deployment.spawn(sys.executable, sales_cards.EXAMPLE / "services.py", stdout=subprocess.PIPE)
    deployment.environment |= dict(
        each.split("=", 1) for each in shlex.split(crm.stdout.readline().decode())[1:]
    )
    deployment.environment |= {"CMMS_URL": cmms.url, "FIVEGATE_DATABASE": f"sqlite:///{root}/ledger.db"}
    return deployment


def first_link(run):
    eventually(lambda: select.select([run.stdout], [], [], 0)[0], "a link")
    return re.search(r"http://\S+/sign-in\?token=\S+", run.stdout.readline().decode())[0]


def press(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def decide(page, button):
    page.get_by_label("Reason").fill("seen")
    press(page, button)


def shows(page, url, text):
    """Load a page until it has the text, since the journal and the queue follow the topics."""
    eventually(lambda: page.goto(url) and text in page.inner_text("main"), f"{text} at {url}")
