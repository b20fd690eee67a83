"""The model endpoints in `endpoints.yaml`, and the request that each kind takes."""

import json
from typing import Annotated, Literal, NamedTuple
from urllib.parse import quote

from pydantic import Field

from fivegate.schemas.values import JsonObject, Model
from fivegate.schemas.words import Name, Positive

ENDPOINTS_FILE = "endpoints.yaml"


class Endpoint(Model):
    provider: Literal["openai", "anthropic", "gemini", "bedrock"]
    url: Annotated[str, Field(pattern=r"^https?://[^\s?#]+$")]
    model: Annotated[str, Field(min_length=1)]
    # The variable's name, so that the file never holds a secret.
    key_variable: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")] | None = None
    max_tokens: Positive = 4096


class Endpoints(Model):
    endpoints: Annotated[dict[Name, Endpoint], Field(min_length=1)]


class ProbeRequest(NamedTuple):
    path: str
    headers: dict[str, str]
    body: JsonObject
    # Of the response, as a submission names it.
    format: str


def build_request(endpoint: Endpoint, key: str | None, schema: JsonObject, prompt: str) -> ProbeRequest:
    model, most = endpoint.model, endpoint.max_tokens
    bearer = {"authorization": f"Bearer {key}"} if key else {}
    messages = [{"role": "user", "content": prompt}]
    body: JsonObject
    match endpoint.provider:
        case "openai":
            form = {
                "type": "json_schema",
                "json_schema": {"name": "output", "strict": True, "schema": schema},
            }
            body = {
                "model": model,
                "messages": messages,
                "max_completion_tokens": most,
                "response_format": form,
            }
            return ProbeRequest("/chat/completions", bearer, body, "openai-chat")
        case "anthropic":
            config = {"format": {"type": "json_schema", "schema": schema}}
            body = {"model": model, "messages": messages, "max_tokens": most, "output_config": config}
            headers = {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
            return ProbeRequest("/messages", headers, body, "anthropic-messages")
        case "gemini":
            body = {
                "contents": [{"role": "user", "parts": [{"text": prompt}]}],
                "generationConfig": {
                    "maxOutputTokens": most,
                    "responseMimeType": "application/json",
                    "responseJsonSchema": schema,
                },
            }
            path = f"/models/{quote(model, safe='')}:generateContent"
            return ProbeRequest(path, {"x-goog-api-key": key} if key else {}, body, "gemini")
        case "bedrock":
            structure = {"jsonSchema": {"name": "output", "schema": json.dumps(schema)}}
            body = {
                "messages": [{"role": "user", "content": [{"text": prompt}]}],
                "inferenceConfig": {"maxTokens": most},
                "outputConfig": {"textFormat": {"type": "json_schema", "structure": structure}},
            }
            return ProbeRequest(f"/model/{quote(model, safe='')}/converse", bearer, body, "bedrock-converse")
