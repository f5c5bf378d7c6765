"""The interface of an agent under test, and the request that it is given."""

from abc import ABC, abstractmethod
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from canaryloop.errors import InputError
from canaryloop.regression.agents.calls import CallError, CallResult
from canaryloop.regression.runs.reasons import clip
from canaryloop.regression.runs.replies import Reply
from canaryloop.regression.runs.secrets import environment_secrets, hide
from canaryloop.review.cases.models import Case

Request = dict[str, Any]
_REQUEST_FIELDS = {"case_id", "history", "user_role", "asked_at", "recorded_tools"}


class Agent(ABC):
    # Texts that must not be stored, besides the environment's.
    secrets: tuple[str, ...] = ()

    async def open(self) -> None:  # noqa: B027 (Not every way to call needs it.)
        """Prepare for calls, and raise InputError if none could work."""

    @abstractmethod
    async def call(self, request: Request, seconds: float) -> CallResult:
        """Send one request. Calls may overlap, and any fault of the agent's raises CallError."""

    async def aclose(self) -> None:  # noqa: B027
        """End whatever `open` and the calls started."""

    def hide(self, text: str) -> str:
        return hide(text, [*self.secrets, *environment_secrets()])

    def read_reply(self, content: bytes) -> Reply:
        try:
            reply = Reply.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
            # The run's file holds the reply one level deeper, and must stay readable.
            from_json(f"[{reply.model_dump_json()}]")
        except ValueError as error:
            if isinstance(error, ValidationError) and error.errors()[0]["loc"]:
                cause = clip(str(InputError.from_validation("field", error)))
                raise CallError(f"gave a reply that breaks the contract. {cause}") from None
            shown = clip(self.hide(content.decode(errors="replace")), 200) or "nothing"
            raise CallError(f'gave no JSON object such as {{"answer": "..."}}, but: {shown}') from None
        return reply


def request_of(case: Case, question: str) -> Request:
    return case.model_dump(mode="json", include=_REQUEST_FIELDS) | {"question": question}
