"""The console on a phone, as a company runs it: on PostgreSQL, behind TLS, with roles for one tenant.

The gates and the ledger are real, and are driven by hand. `test_console.py` has the broker.
"""

import shutil
from contextlib import ExitStack, closing
from datetime import timedelta

import httpx
import orjson
import pytest

from fivegate.reconcile.journal.feeding import outcome_row

from support.console import decide, press, provider
from support.desk import CONTRACT, Desk, shutdown
from support.ledger import Books, charge, command
from support.maintenance import EXAMPLE, cases, drafted
from support.replicas import replicas, self_signed

PHONE = {"width": 360, "height": 740}
PEOPLE = {
    "super-1": {"groups": ["reviewers"]},
    "tech-1": {"groups": ["staff"]},
    "tech-2": {"groups": ["reviewers"]},
    "sre-1": {"groups": ["operators"]},
    "okta": {"email": "okta@example.com", "email_verified": True, "groups": ["staff"]},
    "unverified": {"email": "unverified@example.com", "email_verified": False, "groups": ["staff"]},
    "entra": {
        "email": "entra@example.com",
        "oid": "o-1",
        "roles": ["staff"],
        "_claim_names": {"groups": "src1"},
    },
}
GRANTS = [
    {"group": group, "role": role, "tenants": ["north"]}
    for group, role in (("reviewers", "reviewer"), ("staff", "viewer"), ("operators", "operator"))
]


@pytest.fixture(scope="module")
def issuer(services):
    with provider(PEOPLE) as issuer:
        yield issuer


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def desk(postgres_url, tmp_path, monkeypatch):
    monkeypatch.setenv("FIVEGATE_DATABASE", postgres_url)
    root = shutil.copytree(EXAMPLE, tmp_path / "project")
    with closing(Books(postgres_url)) as books, closing(Desk(root, books)) as desk:
        yield desk


@pytest.fixture(scope="module")
def tab(browser):
    """One for all, since a new one takes as long as a test."""
    with closing(browser.new_context(ignore_https_errors=True, viewport=PHONE)) as context:
        yield context.new_page()


class Site:
    def __init__(self, tab, url, replicas):
        self._tab, self.url, self.replicas = tab, url, replicas

    def visit(self, name, path="/"):
        """The provider's form is answered without drawing it. The browser then brings the code back."""
        self._tab.context.clear_cookies()
        form = self._tab.request.get(self.url + path, max_redirects=0).headers["location"]
        self._tab.goto(self._tab.request.post(form, form={"sub": name}, max_redirects=0).headers["location"])
        return self._tab


@pytest.fixture
def open_site(tab, desk, tls, issuer, caplog):
    with ExitStack() as stack:
        yield lambda **oidc: Site(
            tab, *stack.enter_context(replicas(desk, tls, GRANTS, issuer=issuer, **oidc))
        )
    assert not [each for each in caplog.get_records("call") if "Internal error" in each.getMessage()]


@pytest.fixture
def site(open_site):
    return open_site()


def text(page):
    return " ".join(page.inner_text("main").split())


def column(page, number=1, within="main"):
    return page.locator(f"{within} tbody td:nth-child({number})").all_inner_texts()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
    page.wait_for_load_state()


def all_pages(page, **where):
    found = column(page, **where)
    while page.get_by_role("link", name="Next page").count():
        follow(page, "Next page")
        found += column(page, **where)
    return found


def is_cut_off(page):
    boxes = "[document.documentElement, ...document.querySelectorAll('.card')]"
    return page.evaluate(f"{boxes}.some(each => each.scrollWidth > each.clientWidth)")


def southern(submission):
    """The same bytes would not pass there, but they are that tenant's."""
    return submission | {"tenant": "south", "id": "SOUTHERN", "release": "SOUTHERN"}


def test_a_reviewer_on_a_phone_finds_requests_and_works_through_a_search(desk, site):
    def leaking(draft):
        shutdown(draft)
        draft.output["summary"] = "نشتی کمپرسور"

    plain = drafted("plain", shutdown)
    desk.ask(*(plain | {"intent": f"ticket-{number}-{'x' * 60}"} for number in range(60)))
    for intent, hours in (("درخواست-۱", 9), ("درخواست-۲", 2), ("درخواست-۳", 5)):
        desk.ask(drafted(intent, leaking, deadline=(desk.books.now + timedelta(hours=hours)).isoformat()))
    page = site.visit("super-1", "/review")
    assert not is_cut_off(page)
    assert len(set(all_pages(page))) == 63
    for label, typed in (("Tenant", "south"), ("Reason", "over_approval_limit"), ("Contract", "other")):
        page.get_by_label(label, exact=True).fill(typed)
        press(page, "Find")
        assert "Approvals 0 Abstentions 0 Generated assets 0 Nothing matches" in text(page)
        page.get_by_label(label, exact=True).fill("")
    page.get_by_label("Search", exact=True).fill("كمپرسور tech-1")
    page.get_by_label("Order").select_option("deadline")
    press(page, "Find")
    assert column(page) == ["درخواست-۲", "درخواست-۳", "درخواست-۱"]
    follow(page, "درخواست-۳")
    assert not is_cut_off(page)
    decide(page, "Approve")
    assert page.inner_text("h1").startswith("درخواست-۱")
    decide(page, "Deny")
    assert (page.get_by_role("status").inner_text(), column(page)) == ("Denied درخواست-۱.", ["درخواست-۲"])
    for path in ("/trace", "/trace?id=درخواست-۳"):
        page.goto(site.url + path)
        assert not is_cut_off(page), path


def test_a_double_click_approves_once_and_the_request_shows_what_came_of_it(desk, site):
    request = desk.ask(drafted("a", shutdown))
    page = site.visit("super-1", f"/review/{request.id}")
    page.get_by_label("Reason").fill("seen")
    # The first click, whose answer a browser drops when the second comes.
    form = page.evaluate("Object.fromEntries(new FormData(document.querySelector('main form')))")
    assert page.request.post(page.url, form=form | {"action": "approve"}, max_redirects=0).status == 303
    press(page, "Approve")
    assert (page.get_by_role("status").inner_text(), page.get_by_role("alert").count()) == ("Approved a.", 0)
    follow(page, "See what came of it")
    assert "On its way" in text(page)
    (sent,) = desk.books.published("resubmissions")
    desk.confirm(desk.reserve(sent, request.origin), "WO-5")
    follow(page, "Look again")
    assert "Outcome: accepted erp WO-5" in text(page)


def test_a_request_that_another_attempt_has_carried_out_is_not_denied(desk, site):
    page = site.visit("super-1", f"/review/{desk.ask(drafted('a', shutdown)).id}")
    desk.confirm(desk.reserve(drafted("a", id="retry")), "WO-6")
    decide(page, "Deny")
    assert "Already done. retry carried out this intent, as erp WO-6" in text(page)
    follow(page, "Queue")
    assert "Nothing waits" in text(page)
    assert desk.books.published("resubmissions") == []


def test_a_request_above_every_limit_is_withdrawn_or_closed_and_edits_link_both_ways(desk, site):
    def dear(draft):
        draft.cost(9_000_000_001)

    original, edit = desk.ask(drafted("a", dear)), desk.ask(drafted("b", dear, supersedes="a"))
    requester = site.visit("tech-1", f"/review/{edit.id}")
    follow(requester, "a")
    assert (original.id in requester.url, "Edited by b." in text(requester)) == (True, True)
    assert requester.locator("main button").all_inner_texts() == ["Withdraw"]
    form = {"csrf": requester.locator("[name=csrf]").first.input_value(), "reason": "so", "action": "close"}
    assert requester.request.post(requester.url, form=form).status == 403
    decide(requester, "Withdraw")
    operator = site.visit("sre-1", f"/review/{original.id}")
    assert "tech-1 withdrew this" in text(operator)
    follow(operator, "b")
    decide(operator, "Close")
    assert "Closed b." in text(operator)
    assert "Nothing waits" in text(operator)


def test_an_object_is_supplied_in_a_form_that_back_returns_to_and_never_by_its_own_author(desk, site):
    def unsure(draft):
        draft.output["estimated_cost"] = cases.unsupported("ambiguous", "unreadable")

    own = site.visit("tech-2", f"/review/{desk.ask(drafted('own', unsure, actor='tech-2')).id}")
    decide(own, "Dismiss")
    assert "nobody may decide their own request" in own.get_by_role("alert").inner_text()

    page = site.visit("super-1", f"/review/{desk.ask(drafted('a', unsure)).id}")
    page.get_by_label("estimated_cost.amount_minor").fill("۱۲۵۰۰")
    page.get_by_label("estimated_cost.currency").select_option("EUR")
    press(page, "Check")
    assert "currency_mismatch" in page.get_by_role("alert").inner_text()
    page.get_by_label("estimated_cost.currency").select_option("IRR")
    press(page, "Check")
    follow(page, "Trace")
    page.go_back()
    assert "amount_minor 12500 currency IRR" in text(page)
    decide(page, "Supply")
    assert desk.books.rows("SELECT draft FROM fivegate_sessions WHERE draft::text LIKE '%IRR%'") == []
    page.go_back()
    assert "super-1 supplied the values" in text(page)


def test_the_overview_says_what_changed_and_each_count_leads_to_its_records(desk, site):
    def unknown_asset(draft):
        draft.output["asset_ref"]["value"] = "P-999"

    good, wrong = drafted("good", release="r1"), drafted("wrong", unknown_asset, release="r2")
    desk.send(good, wrong, good | {"intent": "more", "release": "r2"})
    desk.books.wait(days=1)
    desk.send(*[wrong] * 53, wrong | {"language": "en"}, southern(wrong), good, wrong | {"release": None})
    desk.send(drafted("asks", shutdown, release="r1"), good | {"intent": "bad", "format": "unknown"})
    page = site.visit("tech-1", "/?language=fa")
    assert "SOUTHERN" not in page.content()
    assert not is_cut_off(page)
    assert "r2 53 53 100.0% 1 · 50.0%" in text(page)
    assert "asset_ref maintenance-triage@1.0.0 54 1" in text(page)
    links = page.eval_on_selector_all(
        "main a[href^='/trace']", "all => all.map(it => [it.getAttribute('href'), it.textContent])"
    )
    counts = {address: int(said.split()[-1]) for address, said in links if said.split()[-1].isdigit()}
    assert len(counts) > 25
    for address, count in counts.items():
        found = 0
        while address:
            html = page.request.get(site.url + address).text()
            found += html.count('href="/trace?id=')
            address = html.partition('" rel="next"')[0].rpartition('href="')[2].replace("&amp;", "&") * (
                'rel="next"' in html
            )
        assert found == count
    follow(page, "unknown_asset")
    assert len(all_pages(page)) == 54


def test_a_trace_is_headed_by_what_was_accepted_and_keeps_unrelated_records_apart(desk, site):
    desk.send(drafted("retried"))
    desk.books.wait(seconds=1)
    desk.send(drafted("retried", format="unknown"))
    desk.edit(CONTRACT, "  system: erp\n", "")
    desk.edit(CONTRACT, "risk: high\n", "risk: high\nwaive: [intent]\n")
    loose = {name: it for name, it in drafted("loose").items() if name != "intent"}
    desk.send(loose)
    desk.books.wait(seconds=1)
    (second,) = desk.send(loose)
    page = site.visit("tech-1", "/trace?id=retried")
    assert page.inner_text("h1") == "retried accepted"
    page.goto(f"{site.url}/trace?id=loose")
    page.get_by_role("link", name="loose").last.click()
    assert "1 record " in text(page)
    page.get_by_text("Report a defect").click()
    page.get_by_label("What is wrong").fill("the wrong pump")
    press(page, "Report")
    assert desk.books.rows("SELECT record FROM fivegate_defects") == [(second["record"],)]


def test_an_operator_reaches_every_budget_and_is_told_the_limit_in_force(desk, site):
    desk.edit(
        CONTRACT,
        "system: erp\n",
        "system: erp\n  budgets:\n    spend: {amount: '1', period: day, limit: '500'}\n",
    )
    desk.books.limit(400)
    desk.books.reserve(*(command(f"i{n}", charges=[charge(1, scope=f"s{n}")]) for n in range(201)))
    desk.books.reserve(command("theirs", tenant="south", charges=[charge(9, scope="SOUTHERN")]))
    page = site.visit("sre-1", "/budgets")
    assert sorted(all_pages(page, number=3, within="main > .card")) == sorted(f"s{n}" for n in range(201))
    assert not is_cut_off(page)
    page.get_by_label("Tenant").fill("north")
    page.get_by_label("Limit for each period").fill("900")
    press(page, "Set")
    assert "For north, the limit of spend is 500 (the contract's own" in text(page)
    press(page, "Remove")
    assert "For north, the limit of spend is 400." in text(page)
    form = {"csrf": page.locator("[name=csrf]").first.input_value(), "budget": "spend"}
    assert page.request.post(f"{site.url}/budgets/remove", form=form).status == 403
    page.goto(f"{site.url}/budgets?tenant=south")
    assert "SOUTHERN" not in page.content()


def test_a_replay_reaches_what_can_be_mended_and_says_what_the_ledger_would_refuse(desk, site):
    desk.edit(CONTRACT, "system: erp\n", "system: erp\n  budgets:\n    spend: {amount: '1', period: day}\n")
    desk.send(*[drafted("hopeless", contract="other@1.0.0")] * 201)
    for name in ("first", "second"):
        desk.books.wait(seconds=1)
        desk.reserve(drafted(name))
        desk.journal.store([], [outcome_row(orjson.dumps(desk.books.published()[-1]), desk.books.now)])
    desk.books.limit(1)
    page = site.visit("sre-1", "/replay?since=1d")
    assert "first north rejected policy budget_exhausted passes" in text(page)
    assert not is_cut_off(page)
    page.goto(f"{site.url}/replay?reason=budget_exhausted")
    assert "second north rejected policy budget_exhausted the same" in text(page)
    page.get_by_label("Why, for the record").fill("there is room")
    press(page, "Send the ticked records")
    assert [each["intent"] for each in desk.books.published("resubmissions")] == ["first"]


def test_a_cookie_is_worth_nothing_on_any_replica_after_signing_out(desk, site):
    request = desk.ask(drafted("a", shutdown))
    page = site.visit("super-1", f"/review/{request.id}")
    (cookie,) = (each for each in page.context.cookies() if each["name"] == "__Host-fivegate")
    assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
    form = page.evaluate("Object.fromEntries(new FormData(document.querySelector('main form')))")
    form |= {"action": "approve", "reason": "so"}
    with httpx.Client(headers={"cookie": f"{cookie['name']}={cookie['value']}"}, trust_env=False) as client:
        assert [client.get(f"{each}/review").status_code for each in site.replicas] == [200, 200]
        press(page, "Sign out")
        assert "You have signed out" in text(page)
        assert [
            client.post(f"{each}/review/{request.id}", data=form).status_code for each in site.replicas
        ] == [401, 401]
    assert desk.found() == ["a"]


def test_what_oktas_thin_token_lacks_comes_from_userinfo_if_that_is_about_the_same_person(
    open_site, monkeypatch
):
    from oidc_provider_mock._app import OpenIDCode

    def thin(**claims):
        monkeypatch.setattr(
            OpenIDCode,
            "generate_user_info",
            lambda _, user, scope: {"sub": user.sub, "email": user.claims["email"]} | claims,
        )

    site = open_site(name_claim="email", scopes=["email"])
    thin()
    assert "okta@example.com viewer · north" in " ".join(site.visit("okta").inner_text(".who").split())
    assert "has not verified your email" in text(site.visit("unverified"))
    thin(email="another@example.com")
    assert "has not verified your email" in text(site.visit("okta"))
    thin(sub="another")
    assert "was about somebody else" in text(site.visit("okta"))


def test_entras_gaps_are_named_with_their_remedies(open_site):
    assert "set oidc.name_claim to 'oid'" in text(
        open_site(name_claim="email", scopes=["email"]).visit("entra")
    )
    assert "too many groups" in text(open_site(name_claim="oid").visit("entra"))
    assert "o-1" in open_site(name_claim="oid", groups_claim="roles").visit("entra").inner_text(".who")
