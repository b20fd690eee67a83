"""When a lookup is whole, and which records are the command's own."""

from urllib.parse import parse_qs, urlsplit

import pytest

from fivegate.reconcile.adapters import Unknown
from fivegate.reconcile.adapters.installed import open_adapter
from fivegate.schemas.mistakes import Mistake

from support.systems import answers, call, surroundings

ORDER = call({"asset": "P-101"})
OURS, THEIRS = {"id": "ours", "meta": {"ref": ORDER.action_key}}, {"id": "theirs", "meta": {"ref": "other"}}
INCOMPLETE = Unknown("incomplete")


@pytest.fixture
def ask(server, adapter):
    def ask(path="/orders?ref={action_key}", **question):
        held = adapter(add={"meta": {"ref": "{action_key}"}}, ask={"url": server.url + path, **question}).ask(
            ORDER
        )
        return held if isinstance(held, Unknown) else [each.receipt.id for each in held]

    return ask


def test_a_nested_key_is_found_and_a_record_without_it_is_ours_only_where_none_shows_one(server, ask):
    for items, expected in [
        ([THEIRS, OURS, {"id": 1}], ["ours"]),
        ([THEIRS, {"id": 1}], []),
        ([{"id": 1}], ["1"]),
    ]:
        answers(server, 200, items)
        assert ask() == expected
    assert ask("/orders?asset={command.asset}", key="/meta/ref") == []


def test_only_a_listed_status_means_absent_and_a_404_is_no_proof_unless_listed(server, ask):
    answers(server, 404)
    assert [ask(), ask(conclusive_after="1m", absent=[404])] == [[], []]
    assert [ask(absent=[410]), ask(conclusive_after="1m")] == [INCOMPLETE] * 2
    answers(server, 410)
    assert (ask(), ask(absent=[410])) == (Unknown("bad_reply"), [])


@pytest.mark.parametrize(
    ("more", "headers"),
    [
        ({"has_more": True}, {}),
        ({"nextPageToken": "a"}, {}),
        ({"@odata.nextLink": "/b"}, {}),
        ({"paging": {"next": {"after": "1"}}}, {}),
        ({"cursor": "a"}, {}),
        ({"total": 1}, {}),
        ({}, {"link": '</a>; rel="prev", </b>; rel="next"'}),
    ],
)
def test_a_list_that_goes_on_is_not_empty(server, ask, more, headers):
    answers(server, 200, {"data": [], **more}, **headers)
    assert ask(list="/data") == INCOMPLETE
    answers(server, 200, {"data": [OURS], **more}, **headers)
    assert ask(list="/data") == ["ours"]


def test_a_last_page_is_whole(server, ask):
    last = {"data": [], "has_more": False, "next": None, "total": 0, "limit": 10, "links": {"self": "/a"}}
    answers(server, 200, last, link='</a>; rel="first"')
    assert ask(list="/data", conclusive_after="1m") == []


def test_other_peoples_records_are_proof_only_where_the_settings_say_how_the_list_ends(server, ask):
    proof = {"key": "/meta/ref", "conclusive_after": "1m"}
    answers(server, 200, [THEIRS])
    assert (ask(**proof), ask(**proof, pages={})) == (INCOMPLETE, [])
    # One record, whose key a later change has overwritten.
    answers(server, 200, THEIRS)
    assert ask(**proof) == ask(**proof, pages={}) == INCOMPLETE
    answers(server, 200, [OURS])
    assert ask(**proof | {"key": "/misspelt"}, pages={}) == Unknown("misconfigured")


@pytest.mark.parametrize(
    "pages",
    [
        {},
        {"next": "/url"},
        {"next": "/token", "parameter": "after"},
        {"parameter": "after", "more": "/goes_on"},
    ],
)
def test_every_page_is_read(server, ask, pages):
    items = [THEIRS | {"id": f"a&{n}"} for n in range(5)]

    def answer(exchange):
        query = parse_qs(urlsplit(exchange.path).query)
        assert query["asset"] == ["P-101"]
        start = 1 + [each["id"] for each in items].index(*query["after"]) if "after" in query else 0
        page, goes_on = items[start : start + 2], start + 2 < len(items)
        url = f"/orders?asset=P-101&after={page[-1]['id'].replace('&', '%26')}" if goes_on else None
        link = {"link": f'<{server.url}{url}>; rel="next"'} if url and not pages else {}
        exchange.reply(
            200, {"data": page, "url": url, "token": url and page[-1]["id"], "goes_on": goes_on}, **link
        )

    server.answer = answer
    question = {"list": "/data", "key": "/meta/ref", "pages": pages, "conclusive_after": "1m"}
    assert (ask("/orders?asset={command.asset}", **question), len(server.seen)) == ([], 3)
    items += [THEIRS, OURS]
    assert ask("/orders?asset={command.asset}", **question) == ["ours"]


@pytest.mark.parametrize(
    ("pages", "page", "requests"),
    [
        ({"next": "/next"}, {"next": "//127.0.0.1:1/another-server"}, 1),
        ({"next": "/next"}, {"next": "/round-again"}, 100),
        ({"next": "/misspelt"}, {"next": "/b"}, 1),
        ({"parameter": "after", "more": "/misspelt"}, {}, 1),
    ],
)
def test_pages_that_cannot_be_followed_to_their_end_prove_nothing(server, ask, pages, page, requests):
    answers(server, 200, {"data": [THEIRS], **page})
    assert (ask(list="/data", pages=pages), len(server.seen)) == (INCOMPLETE, requests)


def test_a_page_that_is_missing_is_not_an_empty_list(server, ask):
    server.answer = lambda it: it.reply(404) if it.path == "/2" else it.reply(200, [], link="</2>; rel=next")
    assert ask(pages={}, absent=[404]) == INCOMPLETE


def test_an_update_needs_a_record_of_its_own_to_be_conclusive(server, adapter):
    update = {"method": "PATCH", "add": {"ref": "{action_key}"}}
    for path in ("/assets/{command.asset}", "/assets?ref={action_key}"):
        with pytest.raises(Mistake, match=r"ask\.conclusive_after: .* could overwrite"):
            adapter(**update, ask={"url": server.url + path, "key": "/ref", "conclusive_after": "1m"})
    assert adapter(
        **update, ask={"url": server.url + "/changes/{action_key}", "conclusive_after": "1m"}
    ).conclusive_after


@pytest.mark.parametrize(
    "question", [{"adapter": "http", "url": "http://127.0.0.1/{action_key}"}, {"adapter": "sql"}]
)
def test_a_topic_is_never_conclusive(question):
    with pytest.raises(Mistake, match=r"ask\.conclusive_after: cannot be set for a topic"):
        open_adapter("topic", {"topic": "t", "ask": question | {"conclusive_after": "1m"}}, surroundings())
