"""The settings that say who may use the service, which `Settings` inherits."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    SecretStr,
    StringConstraints,
    field_validator,
    model_validator,
)

Role = Literal["ingest", "read", "review", "release", "admin"]

_SHORTEST_SECRET = 24


def _fit_for_a_header(given: SecretStr) -> SecretStr:
    """Strip the line break that a secret from a file often ends in, and check that a header can carry it."""
    if not re.fullmatch(r"[!-~]*", secret := given.get_secret_value().strip()):
        raise ValueError("it must be ASCII with no spaces")
    return SecretStr(secret)


_Secret = Annotated[SecretStr, AfterValidator(_fit_for_a_header)]
_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Grant(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True)

    roles: tuple[Role, ...] = Field(min_length=1, description="What the holder may do.")
    agent: _Name | None = Field(None, description="The only agent that the roles apply to.")


class Token(Grant):
    secret: _Secret = Field(description="The token, of at least 24 ASCII characters.")

    @field_validator("secret")
    @classmethod
    def _check_length(cls, secret: SecretStr) -> SecretStr:
        if len(secret.get_secret_value()) < _SHORTEST_SECRET:
            raise ValueError(f"it must have {_SHORTEST_SECRET} or more characters, as from `openssl rand -hex 24`")
        return secret


class AccessSettings(BaseModel):
    tokens: dict[str, Token] = Field({}, description="Who may call the service, by the name that is recorded.")
    token: _Secret | None = Field(None, description="The secret that commands send to the service.")
    allowed_hosts: tuple[str, ...] = Field((), description="Further host names that the service answers to.")
    proxy_addresses: tuple[IPvAnyNetwork, ...] = Field((), description="The addresses of trusted proxies.")
    proxy_header: str | None = Field(
        None, pattern=r"^[A-Za-z0-9-]+$", description="The header in which a trusted proxy names the user."
    )
    proxy_roles: tuple[Role, ...] = Field(("read",), description="The roles of a user whom a trusted proxy names.")
    proxy_users: dict[str, Grant] = Field({}, description="Other roles for some of those users, by name.")

    @field_validator("tokens", mode="before")
    @classmethod
    def _check_token_names(cls, tokens: object) -> object:
        """Check the names first, so that no later error quotes a secret that was put in a name's place."""
        if isinstance(tokens, dict):
            if not all(
                isinstance(token, Token) or (isinstance(token, dict) and "secret" in token) for token in tokens.values()
            ):
                raise ValueError('each must look like NAME = {secret = "...", roles = ["read"]}')
            if not all(re.fullmatch(r"\w([\w.@+ -]{0,98}\w)?", str(name)) for name in tokens):
                raise ValueError("a token's name has up to 100 letters and digits, and . @ + - or a space between them")
        return tokens

    @field_validator("tokens")
    @classmethod
    def _check_secrets_differ(cls, tokens: dict[str, Token]) -> dict[str, Token]:
        names: dict[SecretStr, str] = {}
        for name, token in tokens.items():
            if (first := names.setdefault(token.secret, name)) != name:
                raise ValueError(f"{first!r} and {name!r} have the same secret")
        return tokens

    @field_validator("allowed_hosts")
    @classmethod
    def _check_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"(\*\.)?[\w-]+(\.[\w-]+)*", host, re.ASCII) for host in hosts):
            raise ValueError("each must look like canaryloop.example.com or *.example.com, with no scheme or port")
        return tuple(host.lower() for host in hosts)

    @model_validator(mode="after")
    def _check_proxy(self) -> Self:
        if bool(self.proxy_addresses) != bool(self.proxy_header) or (self.proxy_users and not self.proxy_header):
            raise ValueError("A trusted proxy needs both proxy_addresses and proxy_header")
        if any(network.prefixlen == 0 for network in self.proxy_addresses):
            raise ValueError("proxy_addresses takes in every address, so anyone could name any user")
        return self

    @property
    def checks_callers(self) -> bool:
        return bool(self.tokens or self.proxy_header)
