"""The loop around a call, on one deployment of the airline example."""

import asyncio
import json
import re
import uuid
from datetime import timedelta

import pytest

from fivegate.clients import NotAllowed, Toolbox, Tools

from support import ROOT
from support.airline import airline, bags, cancel, passenger, submission
from support.deployment import PATIENCE_SECONDS as PATIENCE
from support.waits import eventually


@pytest.fixture(scope="module")
def running(kafka, tmp_path_factory):
    with airline(tmp_path_factory.mktemp("tools") / "project", kafka.address) as (deployment, system):
        deployment.edit("contracts/send-certificate/1.0.0/contract.yaml", "  entity:", "  # entity:")
        deployment.edit("policies/bags.yaml", "allow:", _SECRET_LIMIT + "allow:")
        deployment.start()
        with Toolbox(deployment.root) as toolbox:
            yield deployment, system, toolbox


_SECRET_LIMIT = "deny:\n  too_many: {when: command.total_baggages > 8, message: at most 8 bags}\n"


@pytest.fixture
def system(running):
    yield running[1]
    running[1].mend()


@pytest.fixture
def seat(system):
    return system.reserve(uuid.uuid4().hex[:6].upper())


@pytest.fixture
def talk(running):
    """Each `Tools` is new, as in another process."""
    conversation = uuid.uuid4().hex
    return lambda **options: Tools(
        running[2], conversation, **{"actor": "customer-1", "timeout": PATIENCE} | options
    )


def agreed(tools, call, id):
    result = tools.call(*call, id)
    return tools.confirm(result.confirmation.id, True) if result.confirmation else result


def test_a_call_that_took_effect_is_a_repeat_whatever_the_rules_now_say(running, system, seat, talk):
    first = agreed(talk(), cancel(seat), "c1")
    assert (first.status, first.receipt["system"]) == ("done", "airline")
    for id in ("c1", "c2", None):
        again = talk().call("cancel_reservation", f'{{ "reservation_id":"{seat}" }}', id)
        assert (again.status, again.receipt) == ("repeat", first.receipt)
        assert "nothing new" in again.text
    assert len(system.done_to(seat)) == 1

    deployment = running[0]
    (accepted,) = (
        it for it in deployment.settle() if it["outcome"] == "accepted" and seat in str(it["command"])
    )
    same, stranger, other = deployment.judged(
        submission(id, call, intent=accepted["intent"], actor=actor)
        for id, call, actor in [
            ("same", cancel(seat), "customer-1"),
            ("stranger", cancel(seat), "customer-2"),
            ("other", cancel("RES-5"), "customer-1"),
        ]
    )
    assert (same["outcome"], same["receipt"]["id"]) == ("duplicate", first.receipt["id"])
    assert same["duplicate_of"] == {"id": accepted["id"], "origin": accepted["origin"]}
    assert [(each["outcome"], each["receipt"]) for each in (stranger, other)] == [
        ("rejected_semantics", None)
    ] * 2


def test_a_rewording_of_an_unsettled_call_has_no_effect(system, talk):
    """This contract has no entity here."""
    before = len(system.changes)
    system.go_dark()
    first = talk().call("send_certificate", {"user_id": "customer-1", "amount": 200}, "c1")
    second = talk().call("send_certificate", {"user_id": "customer-1", "amount": 50}, "c2")
    assert [(each.status, "may have been done" in each.text) for each in (first, second)] == [
        ("unknown", True)
    ] * 2
    system.mend()

    def reworded():
        result = talk().call("send_certificate", {"user_id": "customer-1", "amount": 50}, uuid.uuid4().hex)
        return result.status != "unknown" and result

    third = eventually(reworded)
    assert (third.status, third.receipt) == ("not_sent", None)
    assert system.changes[-1]["id"] in third.text
    # The held call is resumed from a saved turn.
    assert talk().call("send_certificate", {"user_id": "customer-1", "amount": 50}, "c2").status == "not_sent"
    assert len(system.changes) == before + 1
    assert talk().call("send_certificate", {"user_id": "customer-1", "amount": 50}, "c9").status == "done"


def test_a_call_that_outlasts_its_wait_is_found_again(system, seat, talk):
    assert talk(timeout=0).call(*cancel("RES-3"), "c1").status == "unknown"
    held = talk().call(*cancel(seat), "c2")
    assert (held.status, "cancel_after_flying" in held.text) == ("not_sent", True)
    assert talk().call(*cancel(seat), "c3").status == "confirm"


def test_a_caller_that_is_cancelled_leaves_a_call_that_may_have_happened(system, seat, talk):
    question = talk().call(*bags(seat, 1), "c1").confirmation

    async def impatient():
        waiting = asyncio.ensure_future(talk().confirm_async(question.id, True))
        await asyncio.to_thread(eventually, lambda: system.done_to(seat))
        waiting.cancel()
        await asyncio.wait([waiting])

    system.habit = lambda request, act: (500, act(request) and {})
    system.can_be_asked = False
    asyncio.run(impatient())
    assert talk().call(*bags(seat, 2), "c2").status == "unknown"
    # Another tool is not held back by the conversation, but by the ledger.
    assert [each.code for each in agreed(talk(), cancel(seat), "c3").reasons] == ["entity_unsettled"]
    assert len(system.done_to(seat)) == 1


def test_state_can_be_set_back_and_a_turn_resumed_twice(system, seat, talk):
    turn = [(passenger(seat, name), f"c{number}") for number, name in enumerate("BAB")]
    assert [agreed(talk(), *each).status for each in turn] == ["done"] * 3
    assert [agreed(talk(), *each).status for each in turn] == ["repeat"] * 3
    assert agreed(talk(), passenger(seat, "B"), "c4").status == "repeat"
    assert [each["passengers"][0]["last_name"] for each in system.done_to(seat)] == [*"BAB"]


def test_a_repeat_ages_out_where_the_caller_says_so(system, seat, talk):
    statuses = [
        agreed(talk(repeat_window=timedelta(minutes=minutes)), bags(seat, 1), None).status
        for minutes in (9, 9, 0)
    ]
    assert statuses == ["done", "repeat", "done"]


def test_the_system_says_why_it_refuses_and_a_yes_works_once(running, system, seat, talk):
    system.habit = lambda *_: (422, {"error": "the fare is locked by the agency" + "!" * 1000})
    refused = agreed(talk(), cancel(seat), "c1")
    assert (refused.status, "locked by the agency" in refused.text) == ("rejected", True)
    assert len(refused.text) < 600
    assert "agency" not in running[0].log
    system.mend()
    assert talk().call(*cancel(seat), "c2").status == "confirm"
    assert not system.done_to(seat)


def test_rules_give_their_reasons_and_a_policy_does_not(seat, talk):
    assert "has been flown" in talk().call(*cancel("RES-3"), "c1").text
    assert "duplicate_key" in talk().call("cancel_reservation", '{"a": 1, "a": 2}', "c2").text
    assert "cancel_reservation" in talk().call("cancel_reservations", {}, "c3").text
    denied = talk().call(*bags(seat, 9), "c4")
    assert (denied.status, denied.reasons[0].message) == ("rejected", "at most 8 bags")
    assert "8" not in denied.text


def test_only_the_customer_confirms_and_may_change_their_mind(running, system, seat, talk):
    asked = talk().call(*cancel(seat), "c1")
    question = asked.confirmation
    assert question.message == f"Cancel the whole of reservation {seat}?"
    assert question.id not in asked.text
    assert talk().call(*cancel(seat), "c1").confirmation == question
    assert question.id not in running[0].command("review", "list").stdout
    for stranger in ({"actor": "customer-2"}, {"actor": None}, {"tenant": "other"}):
        with pytest.raises(NotAllowed):
            talk(**stranger).confirm(question.id, True)
    assert [each.code for each in talk().confirm(question.id, False).reasons] == ["declined"]
    with pytest.raises(NotAllowed):
        talk().confirm(question.id, True)
    assert talk().call(*cancel(seat), "c1").status == "rejected"
    assert not system.done_to(seat)

    question = talk().call(*cancel(seat), "c2").confirmation
    assert [talk().confirm(question.id, True).status for _ in range(2)] == ["done", "repeat"]
    assert len(system.done_to(seat)) == 1


def test_the_definitions_are_those_of_the_published_contracts(talk):
    tools = talk(contracts=["cancel-reservation"])
    assert ("cancel_reservation" in tools, "book_reservation" in tools) == (True, False)
    (chat,), (anthropic,) = tools.definitions("openai-chat"), tools.definitions("anthropic")
    assert chat["function"]["parameters"]["required"] == ["reservation_id"]
    assert (anthropic["name"], anthropic["description"]) == (
        "cancel_reservation",
        "Cancel a whole reservation.",
    )
    for provider in ("openai-responses", "gemini", "bedrock", None):
        assert len(talk().definitions(provider)) == 6


def documented(framework):
    """The guard that the manual shows."""
    page, names = (ROOT / "docs/guides/agents.md").read_text(), {}
    exec(re.search(rf"### {framework}\n\n```python\n(.*?)```", page, re.DOTALL)[1], names)
    return names


def cancel_reservation(reservation_id: str) -> str:
    """Cancel a reservation."""
    raise AssertionError("the agent's own function must not run")


def get_weather(city: str) -> str:
    """A tool with no contract."""
    return f"dry in {city}"


def script(seat):
    return [("get_weather", {"city": "BBB"}), cancel("RES-3"), cancel(seat), cancel(seat)]


def assert_played(results, system, seat):
    weather, stopped, done, repeat = results
    assert weather == "dry in BBB"
    assert ("has been flown" in stopped, "Done." in done, "nothing new" in repeat) == (True, True, True)
    assert len(system.done_to(seat)) == 1


async def agree(message):
    return message.startswith("Cancel the whole of")


def test_the_openai_agents_sdk(system, seat, talk):
    from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage, function_tool
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

    calls = enumerate(script(seat))

    class Scripted(Model):
        async def get_response(self, *_, **__):
            text = ResponseOutputText(type="output_text", text="Bye", annotations=[])
            item = ResponseOutputMessage(
                id="m", type="message", role="assistant", status="completed", content=[text]
            )
            for number, (name, arguments) in calls:
                given = {"call_id": f"c{number}", "name": name, "arguments": json.dumps(arguments)}
                item = ResponseFunctionToolCall(type="function_call", **given)
                break
            return ModelResponse([item], Usage(), None)

        stream_response = None

    guarded = documented("OpenAI Agents SDK")["guarded"]
    tools = [guarded(function_tool(each), talk(), agree) for each in (cancel_reservation, get_weather)]
    running = Runner.run(
        Agent("desk", model=Scripted(), tools=tools), "Hi", run_config=RunConfig(tracing_disabled=True)
    )
    items = asyncio.run(running).new_items
    assert_played([each.output for each in items if each.type == "tool_call_output_item"], system, seat)


def test_pydantic_ai(system, seat, talk):
    from pydantic_ai import Agent, FunctionToolset, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    parts = iter([*(ToolCallPart(*each) for each in script(seat)), TextPart("Bye")])
    toolset = documented("Pydantic AI")["guarded"](
        FunctionToolset([cancel_reservation, get_weather]), talk(), agree
    )
    agent = Agent(FunctionModel(lambda *_: ModelResponse([next(parts)])), toolsets=[toolset])
    messages = asyncio.run(agent.run("Hi")).all_messages()
    assert_played(
        [it.content for each in messages for it in each.parts if it.part_kind == "tool-return"], system, seat
    )


def test_langgraph_with_a_checkpoint_that_is_resumed_twice(system, seat, talk):
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

    calls = [{"id": f"c{n}", "name": name, "args": args} for n, (name, args) in enumerate(script(seat))]
    model = Scripted(messages=iter([*(AIMessage("", tool_calls=[each]) for each in calls), "Bye", "Bye"]))
    guard = documented("LangGraph")["guard"](talk())
    agent = create_agent(
        model, [cancel_reservation, get_weather], middleware=[guard], checkpointer=InMemorySaver()
    )
    thread = {"configurable": {"thread_id": "1"}}
    (pause,) = agent.invoke({"messages": ["Hi"]}, thread)["__interrupt__"]
    saved, answer = (
        agent.get_state(thread).config,
        Command(resume={"id": pause.value["id"], "approved": True}),
    )
    messages = agent.invoke(answer, thread)["messages"]
    agent.invoke(answer, saved)
    assert_played([each.content for each in messages if each.type == "tool"], system, seat)
