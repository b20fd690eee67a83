import pytest

from fivegate.clients.agents.history import sources_in

SAID, FOUND = "Ship it to 5 Elm Road", "order 17 is pending"
OWN = "9 Oak Lane"


def langchain():
    from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

    return [
        SystemMessage(OWN),
        HumanMessage(SAID),
        AIMessage(OWN, tool_calls=[{"id": "c", "name": "find", "args": {"text": OWN}}]),
        ToolMessage(FOUND, tool_call_id="c"),
        ToolMessage(f"no {OWN}", tool_call_id="d", status="error"),
    ]


def pydantic_ai():
    from pydantic_ai import messages as it

    return [
        it.ModelRequest([it.SystemPromptPart(OWN), it.UserPromptPart(SAID)], instructions=OWN),
        it.ModelResponse([it.TextPart(OWN), it.ToolCallPart("find", {"text": OWN})]),
        it.ModelRequest([it.ToolReturnPart("find", FOUND), it.ToolReturnPart("find", OWN, outcome="failed")]),
    ]


def openai_chat():
    call = {"type": "function", "function": {"name": "find", "arguments": OWN}}
    return [
        {"role": "system", "content": OWN},
        {"role": "user", "content": [{"type": "text", "text": SAID}, {"type": "image_url", "image_url": {}}]},
        {"role": "assistant", "content": OWN, "tool_calls": [call]},
        {"role": "tool", "content": FOUND},
        {"role": "tool", "content": f"[fivegate] Not done.\n{OWN} is not in the source"},
    ]


def openai_responses():
    return [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": SAID}]},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": OWN}]},
        {"type": "function_call", "arguments": OWN},
        {"type": "function_call_output", "output": FOUND},
    ]


def anthropic():
    results = [
        {"type": "tool_result", "content": [{"type": "text", "text": FOUND}]},
        {"type": "tool_result", "content": OWN, "is_error": True},
    ]
    return [
        {"role": "user", "content": SAID},
        {"role": "assistant", "content": [{"type": "tool_use", "input": {"role": "user", "content": OWN}}]},
        {"role": "user", "content": results},
    ]


def gemini():
    from google.genai.types import Content, Part

    return [
        Content(role="user", parts=[Part(text=SAID)]),
        Content(
            role="model", parts=[Part(text=OWN), Part.from_function_call(name="find", args={"text": OWN})]
        ),
        Content(role="user", parts=[Part.from_function_response(name="find", response={"result": FOUND})]),
        Content(role="user", parts=[Part.from_function_response(name="find", response={"error": OWN})]),
    ]


def bedrock():
    return [
        {"role": "user", "content": [{"text": SAID}]},
        {"role": "assistant", "content": [{"text": OWN}]},
        {"role": "user", "content": [{"toolResult": {"content": [{"text": FOUND}]}}]},
        {"role": "user", "content": [{"toolResult": {"content": [{"text": OWN}], "status": "error"}}]},
    ]


@pytest.mark.parametrize(
    "history", [openai_chat, openai_responses, anthropic, gemini, bedrock, langchain, pydantic_ai]
)
def test_only_the_persons_words_and_the_tools_results_are_sources(history):
    said, found = sources_in(history(), 10_000)
    assert (said["class"], said["text"]) == ("customer", SAID)
    assert (found["class"], FOUND in found["text"]) == ("tool", True)


def test_a_result_keeps_its_numbers_apart_and_its_lines():
    (source,) = sources_in([{"role": "tool", "content": {"sizes": [1, 200]}}], 1000)
    assert "1,200" not in source["text"].replace(" ", "")


def test_the_oldest_are_left_out():
    messages = [{"role": "user", "content": letter * 100} for letter in "abc"]
    assert [each["text"][0] for each in sources_in(messages, 320)] == ["b", "c"]
