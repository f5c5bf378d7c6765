"""Asks an OpenAI-compatible endpoint, and takes only a reply of the shape that was asked for."""

import asyncio
import json
import os
import re
from collections import defaultdict
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import openai
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from canaryloop.analysis.prices.lookup import rates_for
from canaryloop.clock import utc_now
from canaryloop.errors import InputError
from canaryloop.regression.judge.parameters import after_refusal, parameters_to_send, remember_accepted
from canaryloop.regression.judge.prompts import Prompt
from canaryloop.settings import Settings

_LOOPBACK = {"127.0.0.1", "[::1]", "localhost"}
# The whole reply must be the object, so that one quoted from the answer under test is never taken for it.
_WRAPPING = re.compile(r"\s*(?:<think>.*?</think>\s*)?(?:```(?:json)?)?(.*?)(?:```\s*)?", re.DOTALL | re.IGNORECASE)
_PAUSE_SECONDS = 10
_LONGEST_COMPLAINT = 300


class Asked(NamedTuple):
    """`fields` is None after a failure, which `failure` then explains. A cost of None is unknown."""

    fields: dict[str, Any] | None
    cost_usd: float | None
    failure: str = ""


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None


class _Completion(BaseModel):
    """The client checks nothing of a reply's body."""

    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def fingerprint(settings: Settings, prompt: Prompt) -> str:
    """Return a hash of all that the settings send for a prompt, which leaves out where to.

    A parameter that the model refuses stays in, so the hash is the same before and after the refusal is known.
    """
    return _hash([_request(settings, prompt), settings.judge_parameters])


def _request(settings: Settings, prompt: Prompt) -> dict[str, Any]:
    schema = {"name": "verdict", "strict": True, "schema": prompt.shape.model_json_schema()}
    formats: dict[str, dict[str, Any]] = {
        "json_schema": {"response_format": {"type": "json_schema", "json_schema": schema}},
        "json_object": {"response_format": {"type": "json_object"}},
        "text": {},
    }
    messages = [{"role": "system", "content": prompt.instructions}, {"role": "user", "content": prompt.material}]
    return {"model": settings.judge_model, "messages": messages, **formats[settings.judge_format]}


class Endpoint:
    def __init__(self, settings: Settings, cache_dir: Path | None) -> None:
        assert settings.judge_url
        self._settings, self._cache_dir = settings, cache_dir
        self._key = settings.judge_api_key.get_secret_value() if settings.judge_api_key else ""
        self._slots = asyncio.Semaphore(settings.judge_concurrency)
        self._under_way: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # Left to itself, the client would send this endpoint the OPENAI_* credentials of the agent under test.
        inherited = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        self._headers: dict[str, str | openai.Omit] = {
            **{line.partition(":")[0].strip(): openai.omit for line in inherited if ":" in line},
            "Authorization": f"Bearer {self._key}" if self._key else openai.omit,
            "OpenAI-Organization": openai.omit,
            "OpenAI-Project": openai.omit,
        }
        self._client = openai.AsyncOpenAI(
            base_url=str(settings.judge_url),
            api_key=self._key or "none",
            timeout=settings.judge_timeout_seconds,
            max_retries=settings.judge_retries,
            http_client=openai.DefaultAsyncHttpxClient(
                follow_redirects=False, trust_env=settings.judge_url.host not in _LOOPBACK
            ),
        )

    async def aclose(self) -> None:
        await self._client.close()

    async def ask(self, prompt: Prompt) -> Asked:
        """Never raises. A reply from the cache costs nothing."""
        if self._cache_dir is None:
            return await self._ask_afresh(prompt)
        name = _hash([str(self._settings.judge_url), fingerprint(self._settings, prompt)])
        file = self._cache_dir / name[:2] / f"{name}.json"
        # Equal answers wait for one reply, or the judge's own wavering would make a case look unstable.
        async with self._under_way[name]:
            with suppress(OSError, ValueError):
                return Asked(_validated(prompt, file.read_text(encoding="utf-8")), 0.0)
            asked = await self._ask_afresh(prompt)
            if asked.fields is not None:
                _keep(file, asked.fields)
            return asked

    async def _ask_afresh(self, prompt: Prompt) -> Asked:
        settings = self._settings
        # The client's timeout is for silence, and would never end a reply that trickles.
        deadline = (settings.judge_timeout_seconds + _PAUSE_SECONDS) * (settings.judge_retries + 1) - _PAUSE_SECONDS
        try:
            async with self._slots, asyncio.timeout(deadline):
                body = await self._post(prompt)
            completion = _Completion.model_validate_json(body)
        except Exception as error:
            return Asked(None, None, self._explain(error))
        choice, cost = completion.choices[0], self._cost(completion.usage)
        try:
            return Asked(_validated(prompt, choice.message.content or ""), cost)
        except ValidationError as error:
            if choice.finish_reason == "length":
                return Asked(None, cost, "The judge's reply was cut off at its limit of tokens.")
            cause = str(InputError.from_validation("field", error))[:_LONGEST_COMPLAINT]
            return Asked(None, cost, f"The judge's reply is not as it was asked for. {cause}")

    async def _post(self, prompt: Prompt) -> bytes:
        """Return the body of the reply. A request that is refused for a parameter is sent again without it."""
        parameters = first = parameters_to_send(self._settings)
        while True:
            try:
                response = await self._client.chat.completions.with_raw_response.create(
                    **_request(self._settings, prompt), extra_body=parameters, extra_headers=self._headers
                )
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if (adapted := after_refusal(parameters, error.response.text)) is None:
                    raise
                parameters = adapted
                continue
            # Only success shows that the parameter was the cause: a complaint may merely quote the request.
            if parameters != first:
                remember_accepted(self._settings, parameters)
            return bytes(response.content)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, openai.APITimeoutError | TimeoutError):
            return f"The judge did not reply within {self._settings.judge_timeout_seconds:g} seconds."
        if isinstance(error, ValidationError):
            return "The judge's reply is no chat completion: check judge_url."
        if isinstance(error, openai.APIStatusError):
            said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            complaint = f"The judge answered {error.status_code}: {said or 'nothing more'}"
        else:
            complaint = f"The judge cannot be reached: {str(error.__cause__ or error) or type(error).__name__}"
        complaint = complaint.replace(self._key, "***") if self._key else complaint
        return complaint[:_LONGEST_COMPLAINT].encode(errors="replace").decode().rstrip(". \n") + "."

    def _cost(self, usage: _Usage | None) -> float | None:
        if usage is None or usage.prompt_tokens is None or usage.completion_tokens is None:
            return None
        rates = rates_for(self._settings.judge_model or "", utc_now(), self._settings.prices)
        for rate in reversed(rates):
            if rate.from_tokens <= usage.prompt_tokens:
                tokens = rate.per_input * usage.prompt_tokens + rate.per_output * usage.completion_tokens
                return rate.per_request + tokens
        return None


def _validated(prompt: Prompt, content: str) -> dict[str, Any]:
    unwrapped = _WRAPPING.fullmatch(content)
    assert unwrapped
    return prompt.shape.model_validate_json(unwrapped[1]).model_dump(by_alias=True)


def _keep(file: Path, fields: dict[str, Any]) -> None:
    """A cache that cannot be written costs only another request."""
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{uuid4().hex}")
        draft.write_text(json.dumps(fields), encoding="utf-8")
        draft.replace(file)


def _hash(value: object) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()
