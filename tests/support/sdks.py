"""The providers' own SDKs, which take seconds to import."""

import json
import sys

import anthropic
import httpx
import openai
from google import genai


class Sdks:
    """The official clients, each answered in memory with a given body."""

    ERRORS = openai.APIError, anthropic.APIError, genai.errors.APIError

    def __init__(self):
        def client(module):
            return module.Client(transport=module.MockTransport(lambda _: self._reply(module)))

        def own(sdk):
            return client(sys.modules[sdk.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0]])

        self._openai = openai.OpenAI(api_key="none", http_client=own(openai))
        self._anthropic = anthropic.Anthropic(api_key="none", http_client=own(anthropic))
        self._google = genai.Client(
            api_key="none", vertexai=False, http_options={"httpx_client": client(httpx)}
        )

    def read(self, format, body, stream=False):
        self._body, self._type = body, "text/event-stream" if stream else "application/json"
        # The recordings keep no status, but Google repeats it in an error's body.
        error = json.loads(body).get("error") if format == "gemini" and not stream else None
        self._status = error["code"] if error else 200
        asked = {"model": "m", "stream": stream}
        if format == "openai-chat":
            made = self._openai.chat.completions.create(messages=[], **asked)
        elif format == "openai-responses":
            made = self._openai.responses.create(input="", **asked)
        elif format == "anthropic-messages":
            made = self._anthropic.messages.create(messages=[], max_tokens=1, **asked)
        else:
            models = self._google.models
            made = (models.generate_content_stream if stream else models.generate_content)(
                model="m", contents="a"
            )
        return list(made) if stream else made

    def _reply(self, module):
        return module.Response(
            self._status, text=self._body, headers={"content-type": self._type, "x-secret": "HEADER"}
        )
