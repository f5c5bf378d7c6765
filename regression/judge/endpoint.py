"""Asks an OpenAI-compatible endpoint, and takes only a reply of the shape that was asked for."""

import asyncio
import json
import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import httpx2
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from canaryloop.analysis.prices.lookup import rates_for
from canaryloop.clock import utc_now
from canaryloop.errors import InputError
from canaryloop.http_transport import LOOPBACK
from canaryloop.rates import TokenCounts, cost_of
from canaryloop.regression.judge.parameters import after_refusal, parameters_to_send, remember_accepted
from canaryloop.regression.judge.prompts import Prompt
from canaryloop.regression.judge.retries import backoff_seconds, retry_delay
from canaryloop.settings import Settings

# The whole reply must be the object, so that one quoted from the answer under test is never taken for it.
_WRAPPING = re.compile(r"\s*(?:<think>.*?</think>\s*)?(?:```(?:json)?)?(.*?)(?:```\s*)?", re.DOTALL | re.IGNORECASE)
# What the deadline allows for each wait between two tries.
_PAUSE_SECONDS = 10
_MAX_ERROR_LENGTH = 300


class JudgeReply(NamedTuple):
    """The judge's reply. After a failure, `fields` is None and `failure` says why. A cost of None is unknown."""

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


class JudgeClient:
    def __init__(self, settings: Settings, cache_dir: Path | None) -> None:
        assert settings.judge_url
        self._settings, self._cache_dir = settings, cache_dir
        self._key = settings.judge_api_key.get_secret_value() if settings.judge_api_key else ""
        self._slots = asyncio.Semaphore(settings.judge_concurrency)
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._client = httpx2.AsyncClient(
            base_url=str(settings.judge_url),
            headers={"Accept": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            timeout=settings.judge_timeout_seconds,
            limits=httpx2.Limits(max_connections=None),
            trust_env=settings.judge_url.host not in LOOPBACK,
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def ask(self, prompt: Prompt) -> JudgeReply:
        """Return the judge's reply, from the cache at no cost if it is there. This never raises."""
        if self._cache_dir is None:
            return await self._ask_uncached(prompt)
        name = _hash([str(self._settings.judge_url), fingerprint(self._settings, prompt)])
        file = self._cache_dir / name[:2] / f"{name}.json"
        # Equal answers wait for one reply, or the judge's own randomness would make a case look unstable.
        async with self._locks[name]:
            with suppress(OSError, ValueError):
                return JudgeReply(_parse_verdict(prompt, file.read_text(encoding="utf-8")), 0.0)
            reply = await self._ask_uncached(prompt)
            if reply.fields is not None:
                _write_cache(file, reply.fields)
            return reply

    async def _ask_uncached(self, prompt: Prompt) -> JudgeReply:
        settings = self._settings
        # The client's timeout is for silence, and would never end a reply that trickles.
        deadline = (settings.judge_timeout_seconds + _PAUSE_SECONDS) * (settings.judge_retries + 1) - _PAUSE_SECONDS
        try:
            async with self._slots, asyncio.timeout(deadline):
                body = await self._post(prompt)
            completion = _Completion.model_validate_json(body)
        except Exception as error:
            return JudgeReply(None, None, self._explain(error))
        choice, cost = completion.choices[0], self._cost(completion.usage)
        try:
            return JudgeReply(_parse_verdict(prompt, choice.message.content or ""), cost)
        except ValidationError as error:
            if choice.finish_reason == "length":
                return JudgeReply(None, cost, "The judge's reply was cut off at its limit of tokens.")
            cause = str(InputError.from_validation("field", error))[:_MAX_ERROR_LENGTH]
            return JudgeReply(None, cost, f"The judge's reply is not as it was asked for. {cause}")

    async def _post(self, prompt: Prompt) -> bytes:
        """Return the body of the reply. A request that is refused for a parameter is sent again without it."""
        parameters = first = parameters_to_send(self._settings)
        while True:
            response = await self._post_with_retries(_request(self._settings, prompt) | parameters)
            if response.status_code not in (400, 422) or (adapted := after_refusal(parameters, response.text)) is None:
                break
            parameters = adapted
        response.raise_for_status()
        # Only success shows that the parameter was the cause: a complaint may merely quote the request.
        if parameters != first:
            remember_accepted(self._settings, parameters)
        return response.content

    async def _post_with_retries(self, body: dict[str, Any]) -> httpx2.Response:
        post = partial(self._client.post, "chat/completions", json=body)
        for retries in range(self._settings.judge_retries):
            try:
                response = await post()
            except httpx2.RequestError:
                await asyncio.sleep(backoff_seconds(retries))
                continue
            if (delay := retry_delay(response, retries)) is None:
                return response
            await asyncio.sleep(delay)
        return await post()

    def _explain(self, error: Exception) -> str:
        if isinstance(error, httpx2.TimeoutException | TimeoutError):
            return f"The judge did not reply within {self._settings.judge_timeout_seconds:g} seconds."
        if isinstance(error, ValidationError):
            return "The judge's reply is no chat completion: check judge_url."
        if isinstance(error, httpx2.HTTPStatusError):
            message = _error_message(error.response) or "nothing more"
            complaint = f"The judge answered {error.response.status_code}: {message}"
        else:
            complaint = f"The judge cannot be reached: {str(error) or type(error).__name__}"
        complaint = complaint.replace(self._key, "***") if self._key else complaint
        return complaint[:_MAX_ERROR_LENGTH].encode(errors="replace").decode().rstrip(". \n") + "."

    def _cost(self, usage: _Usage | None) -> float | None:
        if usage is None or usage.prompt_tokens is None or usage.completion_tokens is None:
            return None
        rates = rates_for(self._settings.judge_model or "", utc_now(), self._settings.prices)
        return cost_of(TokenCounts(input_tokens=usage.prompt_tokens, output_tokens=usage.completion_tokens), rates)


def _error_message(response: httpx2.Response) -> object:
    """Return the message of an error in OpenAI's shape, or as much of the body as has that shape."""
    try:
        body = response.json()
    except (ValueError, RecursionError):
        return response.text.strip()
    for key in ("error", "message"):
        body = body.get(key, body) if isinstance(body, dict) else body
    return body


def _parse_verdict(prompt: Prompt, content: str) -> dict[str, Any]:
    unwrapped = _WRAPPING.fullmatch(content)
    assert unwrapped
    return prompt.shape.model_validate_json(unwrapped[1]).model_dump(by_alias=True)


def _write_cache(file: Path, fields: dict[str, Any]) -> None:
    """Cache a reply. A failure to write is ignored, since it costs only another request."""
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{uuid4().hex}")
        draft.write_text(json.dumps(fields), encoding="utf-8")
        draft.replace(file)


def _hash(value: object) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()
