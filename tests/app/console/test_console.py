"""The console in Chromium, over one deployment on the real broker. Each test uses intents of its own."""

import copy
import json
import shutil
from contextlib import closing
from datetime import UTC, datetime

import httpx
import pytest
import yaml

from support import free_port, sales_cards
from support.console import decide, press, provider, shows
from support.deployment import FIVEGATE, Deployment
from support.forgetting import MARKER, marked
from support.maintenance import cases, drafted
from support.waits import eventually

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
PERSIAN = "از آب‌بند روغن نشت می‌کند"


def shutdown(draft):
    draft.shutdown("technician")


def outcome(running, intent, name, contract=""):
    def found():
        wanted = [o for o in running.poll() if (o["intent"], o["outcome"]) == (intent, name)]
        return next((each for each in wanted if each["contract"].startswith(contract)), None)

    return eventually(found, f"{name} for {intent}")


def open_request(page, url, intent, kind="review"):
    shows(page, f"{url}/review?kind={kind}", intent)
    page.get_by_role("link", name=intent, exact=True).click()


def act_as(page, name):
    page.get_by_label("Acting as").fill(name)
    press(page, "Switch")


def client_of(page):
    cookies = {each["name"]: each["value"] for each in page.context.cookies()}
    return httpx.Client(
        base_url=page.url.rsplit("/", page.url.count("/") - 2)[0], cookies=cookies, trust_env=False
    )


def csrf_of(page):
    return page.locator("[name=csrf]").first.input_value()


def test_nothing_is_open_without_sign_in_and_a_link_works_once(page, running):
    with httpx.Client(base_url=running.url, trust_env=False) as stranger:
        for path in ("/", "/review", "/trace/export?id=a", "/static/base.css", "/docs", running.first_link):
            answer = stranger.get(path)
            assert answer.status_code == 401, path
            assert "default-src 'none'" in answer.headers["content-security-policy"]
        assert stranger.post("/act-as", data={"name": "super-1"}).status_code == 401


def test_a_form_from_elsewhere_and_bad_input_do_nothing(page, running):
    page.goto(running.url)
    form = {"name": "super-1", "csrf": csrf_of(page)}
    with client_of(page) as client:
        assert client.post("/act-as", data=form | {"csrf": "guess"}).status_code == 403
        assert client.post("/act-as", data={"name": "super-1"}).status_code == 403
        assert client.post("/act-as", data=form, headers={"sec-fetch-site": "same-site"}).status_code == 403
        assert client.post("/act-as", data=form | {"name": "a\0"}).status_code == 400
        assert client.post("/act-as", data=form | {"back": "//127.0.0.1:1"}).headers["location"] == "/"
        for path in (
            "/trace?id=%00",
            "/?period=1y",
            "/review?order=any",
            "/trace?after=1",
            "/trace?since=x",
            "/budgets?skip=-1",
            "/replay?since=yesterday",
        ):
            assert client.get(path).status_code == 400, path


def test_approving_a_shutdown_by_keyboard_yields_a_work_order_with_a_whole_trace(page, running, cmms):
    def change(draft):
        shutdown(draft)
        tag = draft.output["asset_ref"]["value"]
        draft.source("note")["text"] = f"{tag} بررسی شد: {PERSIAN}. {MARKUP}"
        draft.output["finding"] = cases.claim(PERSIAN, "note", quote=PERSIAN)
        draft.output["summary"] = MARKUP
        draft.source("manual").update(readers=["tech-1"], text=draft.source("manual")["text"] + " PRIVATE")

    submission = drafted("shutdown-1", change, id="attempt-1")
    running.send([submission])
    open_request(page, running.url, "shutdown-1")
    act_as(page, "super-2")
    assert "super-2 is not a supervisor of tehran-1" in page.inner_text("main")
    assert page.get_by_role("button", name="Approve").is_disabled()

    act_as(page, "super-1")
    assert page.inner_text("main").count(MARKUP) == 2
    assert page.locator("main img, main b").count() == 0
    note = page.locator(".passage", has_text=PERSIAN)
    assert note.evaluate("element => getComputedStyle(element).direction") == "rtl"
    assert note.locator("mark").all_inner_texts()[1:] == [PERSIAN]
    assert "PRIVATE" not in page.content()
    page.get_by_label("Reason").focus()
    page.keyboard.type("the window is agreed")
    page.keyboard.press("Tab")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.get_by_role("status").inner_text() == "Approved shutdown-1."
    decided = page.get_by_role("link", name="See what came of it").get_attribute("href")

    accepted = outcome(running, "shutdown-1", "accepted")
    shows(page, running.url + decided, f"Outcome: accepted cmms {accepted['receipt']['id']}")
    assert cmms.counts[accepted["action_key"]] == 1
    shows(page, f"{running.url}/trace?id={accepted['receipt']['id']}", "repeats record 1")
    shows(page, page.url, f"accepted cmms {accepted['receipt']['id']}")
    steps = [
        step for step in page.locator(".timeline summary strong").all_inner_texts() if "passed" not in step
    ]
    assert steps == [
        *("Received", "Policy stopped it", "Outcome", "Approved"),
        *("Received", "Reserved", "Dispatched", "Receipt", "Confirmed", "Outcome"),
    ]
    with client_of(page) as client:
        for name in ("attempt-1", "shutdown-1", accepted["action_key"]):
            exported = client.get("/trace/export", params={"id": name})
            assert [each["outcome"] for each in exported.json()["records"]] == ["review", "accepted"]
            assert "PRIVATE" not in exported.text + page.content()
    for_auditor = json.loads(running.command("trace", "attempt-1", "--json").stdout)
    assert [json.loads(each["submission"]["text"]) for each in for_auditor["records"]] == [submission] * 2


def test_nothing_is_approved_once_the_command_is_not_the_one_shown(page, running):
    running.send([drafted("shutdown-2", shutdown)])
    open_request(page, running.url, "shutdown-2")
    act_as(page, "super-1")
    page.locator("[name=shown]").evaluate("field => field.value = 'an earlier digest'")
    decide(page, "Approve")
    assert "the command has changed" in page.get_by_role("alert").inner_text()
    decide(page, "Deny")
    assert outcome(running, "shutdown-2", "rejected_policy")["reasons"][0]["code"] == "review_denied"


def test_a_supplied_value_is_checked_and_its_author_cannot_approve(page, running):
    tags = []

    def unsure(draft):
        shutdown(draft)
        tags.append(draft.output["asset_ref"]["value"])
        draft.output["asset_ref"] = cases.unsupported("absent", "not_mentioned")

    running.send([drafted("unsure-1", unsure)])
    (tag,) = tags
    open_request(page, running.url, "unsure-1", "abstained")
    act_as(page, "super-1")
    page.get_by_label("asset_ref").fill("P-999")
    press(page, "Check")
    assert "unknown_asset" in page.get_by_role("alert").inner_text()
    page.get_by_label("asset_ref").fill(tag)
    press(page, "Check")
    assert tag in page.inner_text(".command")
    decide(page, "Supply")
    open_request(page, running.url, "unsure-1")
    assert "super-1 supplied a value, so somebody else must approve" in page.inner_text("main")


def test_approving_a_card_attaches_it_and_a_superseded_one_is_never_shown(page, running):
    running.command("budget", "set", "images", 1_000_000, "--tenant", "north")
    ((original, _),) = sales_cards.cases.generate(1, 1, datetime.now(UTC), running.root)
    sales_cards.cases.edit(edit := copy.deepcopy(original))
    page.goto(running.url)
    act_as(page, "manager-1")
    pages, pictures = [], []
    for submission in (original, edit):
        running.send([submission])
        open_request(page, running.url, submission["intent"])
        decide(page, "Approve")
        open_request(page, running.url, submission["intent"], "asset")
        picture = page.get_by_alt_text("The image under review")
        eventually(lambda picture=picture: picture.evaluate("image => image.naturalWidth") >= 1024)
        pages.append(page.url)
        pictures.append(picture.get_attribute("src"))
    decide(page, "Approve")
    attached = outcome(running, edit["intent"], "accepted", "card-attachment")
    crm, token = running.environment["CRM_URL"], running.environment["CRM_TOKEN"]
    action = f"{crm}/tenants/north/actions/{edit['context']['action']}"
    card = httpx.get(action, headers={"authorization": f"Bearer {token}"}, trust_env=False).json()["card"]
    assert card["id"] == attached["receipt"]["id"]
    assert pictures[1].endswith(card["asset"])

    page.goto(pages[0])
    assert page.locator("main img").count() == 0
    assert page.get_by_role("button", name="Approve").is_disabled()
    with client_of(page) as client:
        assert client.get(pictures[0]).status_code == 404

    page.goto(f"{running.url}/budgets")
    page.get_by_label("Tenant").fill("north")
    page.get_by_label("Limit for each period").fill("777000")
    press(page, "Set")
    assert "777,000" in page.inner_text("table")
    assert "no room" in running.command("budget", "remove", "images", "--tenant", "north").stdout


def test_a_replay_shows_what_would_change_and_has_one_effect(page, running, cmms):
    running.send([drafted("early-1", contract="maintenance-triage@1.0.1")])
    first = outcome(running, "early-1", "rejected_structure")
    preview = f"{running.url}/replay?reason=unknown_contract&contract=maintenance-triage"
    shows(page, preview, "0 of 1 would change")
    folder = running.root / "contracts/maintenance-triage"
    shutil.copytree(folder / "1.0.0", folder / "1.0.1")
    running.edit("contracts/maintenance-triage/1.0.1/contract.yaml", "version: 1.0.0", "version: 1.0.1")
    running.command("publish")
    shows(page, preview, "1 of 1 would change")
    record = page.get_by_label("Send early-1").get_attribute("value")
    page.get_by_label("Why, for the record").fill("published late")
    press(page, "Send the ticked records")
    accepted = outcome(running, "early-1", "accepted")
    assert accepted["replay_of"] == "{topic}:{partition}:{offset}".format(**first["origin"])

    with client_of(page) as client:
        again = {"csrf": csrf_of(page), "record": record, "why": "twice"}
        assert "Sent 0 again" in client.post("/replay", data=again, follow_redirects=True).text
    assert "Nothing to send" in running.command("replay", "--reason", "unknown_contract", "--yes").stdout
    assert cmms.counts[accepted["action_key"]] == 1


def test_a_conflict_shows_both_sides_is_settled_and_can_be_reported_as_a_defect(page, running, cmms):
    cmms.fault = lambda body: "alters"
    running.send([drafted("altered-1", release="altered")])
    sent = outcome(running, "altered-1", "indeterminate_effect")["command"]
    cmms.fault = lambda body: None
    page.goto(f"{running.url}/effects")
    page.get_by_role("link", name="altered-1").click()
    assert sent["asset"] in page.inner_text(".command")
    assert page.inner_text("mark") == '"another"'
    page.get_by_label("It happened", exact=True).check()
    decide(page, "Settle")
    assert outcome(running, "altered-1", "accepted")["receipt"]["confirmed_by"] == "operator"

    shows(page, f"{running.url}/trace?id=altered-1", "Report a defect")
    page.get_by_text("Report a defect").click()
    page.get_by_label("What is wrong").fill("the wrong pump")
    press(page, "Report")
    with page.expect_download() as download:
        page.get_by_role("link", name="Save as a case").click()
    case = json.loads(download.value.path().read_text())
    page.goto(f"{running.url}/?release=altered")
    assert [each.split()[0] for each in page.locator(".figures dd").all_inner_texts()] == [
        "2",
        "1",
        "0",
        "1",
        "1",
    ]

    running.command("defect", "save", download.value.url.split("/")[-2], "--to", "maintenance-triage@1.0.0")
    tested = running.command("contract", "test", "maintenance-triage@1.0.0", status=1).stdout
    assert case["name"] in " ".join(tested.split())
    assert "expected rejected_semantics, but got accepted" in " ".join(tested.split())


def test_commands_answer_an_abstention_and_trace_it(running):
    def unsure(draft):
        draft.output["severity"] = cases.unsupported("ambiguous", "unreadable")

    def listed():
        lines = running.command("review", "list", "--abstained", "--json").stdout.splitlines()
        return [each["id"] for each in map(json.loads, lines) if each["intent"] == "typed-1"]

    running.judged([drafted("typed-1", unsure, release="typed")])
    (id,) = eventually(listed, "the abstention")
    shown = json.loads(running.command("review", "show", id, "--as", "super-1").stdout)
    assert [field["path"] for field in shown["fields"] if field["missing"]] == ["/severity"]
    running.command("review", "supply", id, "/severity=major", "--as", "super-1", "--reason", "on site")
    accepted = outcome(running, "typed-1", "accepted")
    assert accepted["command"]["severity"] == "major"
    eventually(lambda: "1 accepted" in running.command("overview", "--release", "typed").stdout, "the count")
    told = running.command("trace", accepted["receipt"]["id"]).stdout
    assert "#1 abstained" in told
    assert "#2 accepted" in told
    assert told.startswith("accepted  typed-1")
    assert (
        f"outcome: accepted, as cmms {accepted['receipt']['id']}"
        in running.command("review", "status", id).stdout
    )
    behind = running.command("journal", "list", "--release", "typed", "--field", "severity", "--json").stdout
    assert json.loads(behind)["outcome"] == "abstained"


def test_commands_find_a_request_above_every_limit_and_end_it(running):
    def found():
        return running.command("review", "list", "--search", "۹۰۰۰۰۰۰۰۰۱", "--json").stdout.splitlines()

    running.judged([drafted(name, lambda draft: draft.cost(9_000_000_001)) for name in ("dear-1", "dear-2")])
    first, second = map(json.loads, eventually(lambda: len(lines := found()) == 2 and lines, "both requests"))
    running.command("review", "withdraw", first["id"], "--as", "tech-1", "--reason", "too dear")
    running.command("review", "close", second["id"], "--as", "sre-1", "--reason", "nobody can")
    told = [
        outcome(running, each["intent"], "rejected_policy")["reasons"][0]["message"]
        for each in (first, second)
    ]
    assert told == ["tech-1 denied it: withdrawn: too dear", "sre-1 denied it: closed: nobody can"]


def test_the_journal_can_be_rebuilt_from_the_topics(page, running, tmp_path):
    running.judged([drafted("rebuilt-1", release="rebuilt")])
    with closing(Deployment(tmp_path / "other", running.servers)) as other:
        other.configure(kafka={"prefix": running.prefix})
        other.command("journal", "rebuild")
        report = json.loads(other.command("overview", "--json", "--period", "7d").stdout)
    assert report["total"] == len(running.poll())
    shows(page, f"{running.url}/?period=7d", f"Outcomes\n{report['total']}\n")


@pytest.fixture
def with_provider(running, tmp_path):
    """A second console over the same deployment, behind a provider on loopback."""
    with provider({"super-1": {"groups": ["north"]}, "super-3": {"groups": ["south"]}}) as issuer:
        root, port = (
            shutil.copytree(running.root, tmp_path / "copy", ignore=shutil.ignore_patterns(".*")),
            free_port(),
        )
        settings = yaml.safe_load((root / "fivegate.yaml").read_text())
        settings["console"] = {
            "port": port,
            "url": f"http://127.0.0.1:{port}",
            "oidc": {
                "issuer": issuer,
                "client_id": "fivegate",
                "client_secret": "${CLIENT_SECRET}",
                "cookie_secret": "c" * 32,
                "scopes": ["profile"],
            },
            "grants": [
                *(
                    {"group": tenant, "role": "reviewer", "tenants": [tenant]}
                    for tenant in ("north", "south")
                ),
                {"name": "super-3", "role": "operator", "tenants": ["south"]},
                {"name": "viewer-1", "role": "viewer", "tenants": "all"},
            ],
        }
        (root / "fivegate.yaml").write_text(yaml.safe_dump(settings))
        running.environment["CLIENT_SECRET"] = "secret"
        process = running.spawn(FIVEGATE, "run", "console", "--project", root)
        eventually(lambda: "The console is at" in running.log or process.poll(), "the second console")
        yield settings["console"]["url"]
        running.stop(process)


def sign_in(browser, url, name):
    page = browser.new_page()
    page.goto(url)
    page.locator("input[name=sub]").fill(name)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    return page


def test_a_provider_signs_people_in_and_each_sees_only_their_tenants(browser, running, with_provider):
    url = with_provider
    asked, done = running.judged([drafted("north-1", shutdown, release="north-only"), drafted("north-2")])
    request = f"/review/{asked['trail'][-1]['request']['id']}"
    effect = f"/effects/{done['ledger']['id']}"
    assert "no role" in sign_in(browser, url, "stranger").inner_text("main")

    north = sign_in(browser, f"{url}/review", "super-1")
    assert north.url == f"{url}/review"
    shows(north, f"{url}/trace", "north-2")
    shows(north, url + request, "Command that would run")
    form = {"action": "approve", "reason": "so", "shown": north.locator("[name=shown]").input_value()}

    south = sign_in(browser, url, "super-3")
    assert south.inner_text(".figures dd >> nth=0") == "0"
    with client_of(south) as client:
        for path in (
            "/?tenant=",
            "/review",
            "/review?kind=asset",
            "/trace",
            "/effects",
            "/budgets",
            "/defects",
            "/replay?since=1d",
        ):
            answer = client.get(path)
            assert (answer.status_code, "north" in answer.text) == (200, False), path
        for path in (request, effect, "/trace?id=north-1", f"/trace/export?id={done['receipt']['id']}"):
            assert client.get(path).status_code == 404, path
        token = {"csrf": csrf_of(south)}
        assert client.post(request, data=form | token).status_code == 404
        assert client.post("/act-as", data=token | {"name": "super-1"}).status_code == 404
        for tenant in ("north", ""):
            limit = {"budget": "images", "units": 1, "tenant": tenant}
            assert client.post("/budgets", data=token | limit).status_code == 403
        defect = {"record": "north-2", "expected": "review", "description": "wrong"}
        assert "has no accepted record" in client.post("/defects", data=token | defect).text

    viewer = sign_in(browser, url + request, "viewer-1")
    with client_of(viewer) as client:
        token = {"csrf": csrf_of(viewer)}
        assert client.post(request, data=form | token).status_code == 403
        assert client.post(effect, data=token | {"finding": "not-done"}).status_code == 403
        assert client.post("/replay", data=token).status_code == 403

    decide(north, "Approve")
    assert outcome(running, "north-1", "accepted")["trail"][3]["decision"]["reviewer"] == "super-1"
    press(north, "Sign out")
    north.goto(url)
    assert not north.url.startswith(url)


def test_erased_records_are_shown_as_erased(page, running):
    url, names = running.url, ("gone", "gone-asked")
    running.send([marked("gone"), marked("gone-asked", shutdown)])
    accepted, asked = outcome(running, "gone", "accepted"), outcome(running, "gone-asked", "review")
    shows(page, f"{url}/trace?id=gone", "Report a defect")
    running.command("defect", "report", "gone", "--as", "sre-1", "--reason", MARKER)
    open_request(page, url, "gone-asked")
    for name in names:
        running.command("erase", "--intent", name, "--yes", "--as", "dpo-1", "--reason", MARKUP)
    decide(page, "Deny")
    assert "None was made before the request was erased" in page.inner_text("main")
    for path in (
        f"/review/{asked['trail'][-1]['request']['id']}",
        f"/effects/{accepted['ledger']['id']}",
        *(f"/trace?id={name}" for name in names),
    ):
        shows(page, url + path, "by dpo-1")
        assert MARKER not in page.content()
    assert MARKUP in page.inner_text("main")
    shows(page, f"{url}/defects", "(erased)")
