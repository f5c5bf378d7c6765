"""Formats a message for each kind of channel, and signs it as that service requires."""

import hmac
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from datetime import datetime
from html import escape
from typing import Any

import msgspec
from pydantic import HttpUrl

from canaryloop.notifications.inert import inert
from canaryloop.notifications.messages import Message, Tone
from canaryloop.settings import Channel

# Slack takes 150 characters in a header and 3,000 in a section. Feishu and DingTalk take 20 kB in all.
_LONGEST_TITLE = 150
_LONGEST_LINE = 600
_LONGEST_TEXT = 2800
_LINK_LABEL = "Open in canaryloop"
_FEISHU_COLOURS: dict[Tone, str] = {"bad": "red", "warning": "orange", "good": "green", "plain": "blue"}


@dataclass(frozen=True)
class Payload:
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Shown:
    title: str
    text: str
    link: str | None


def payload_for(channel: Channel, message: Message, id: str, public_url: HttpUrl | None, now: datetime) -> Payload:
    """Return the request for one attempt. It is built anew for each attempt, since a signature expires."""
    shown, secret = _show(message, public_url), channel.secret.get_secret_value() if channel.secret else None
    match channel.kind:
        case "webhook":
            return _webhook(message, shown, id, secret, now)
        case "slack":
            return _slack(shown)
        case "feishu":
            return _feishu(shown, message.tone, secret, now)
        case "dingtalk":
            return _dingtalk(shown, secret, now)


def _show(message: Message, public_url: HttpUrl | None) -> _Shown:
    """Return the message's text in a safe form. All of it is escaped, since our sentences quote users' names."""
    lines = [inert(line, _LONGEST_LINE) for line in message.lines]
    while len(escape("\n".join(lines), quote=False)) > _LONGEST_TEXT:
        lines.pop()
    # The time shows when a message came late, and the name serves a bot that asks for a keyword.
    lines.append(f"canaryloop, {message.time:%Y-%m-%d %H:%M} UTC")
    link = str(public_url).rstrip("/") + message.page if public_url else None
    return _Shown(inert(message.title, _LONGEST_TITLE), "\n".join(lines), link)


def _webhook(message: Message, shown: _Shown, id: str, secret: str | None, now: datetime) -> Payload:
    """Return a payload that is signed as Standard Webhooks specifies."""
    about = {"id": id, "topic": message.topic, "time": message.time}
    body = msgspec.json.encode(about | vars(shown) | {"data": message.data})
    timestamp = str(int(now.timestamp()))
    headers = {"webhook-id": id, "webhook-timestamp": timestamp}
    if secret:
        key = b64decode(secret.removeprefix("whsec_"))
        headers["webhook-signature"] = "v1," + _sign(key, f"{id}.{timestamp}.".encode() + body)
    return Payload(body, headers)


def _slack(shown: _Shown) -> Payload:
    def plain(text: str) -> dict[str, object]:
        return {"type": "plain_text", "text": text, "emoji": False}

    # A header is not escaped, which could take it past its limit. Being inert, it holds no angle bracket.
    blocks = [
        {"type": "header", "text": plain(shown.title)},
        {"type": "section", "text": plain(escape(shown.text, quote=False))},
    ]
    if shown.link:
        link = f"<{escape(shown.link, quote=False)}|{_LINK_LABEL}>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}})
    preview = escape(shown.title, quote=False)
    return Payload(msgspec.json.encode({"text": preview, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}))


def _feishu(shown: _Shown, tone: Tone, secret: str | None, now: datetime) -> Payload:
    def plain(text: str) -> dict[str, str]:
        return {"tag": "plain_text", "content": text}

    elements: list[dict[str, Any]] = [{"tag": "div", "text": plain(shown.text)}]
    if shown.link:
        button = {"tag": "button", "type": "primary", "text": plain(_LINK_LABEL), "url": shown.link}
        elements.append({"tag": "action", "actions": [button]})
    card = {"header": {"title": plain(shown.title), "template": _FEISHU_COLOURS[tone]}, "elements": elements}
    body = {"msg_type": "interactive", "card": card}
    if secret:
        # Feishu uses the time and the secret together as the key, and signs an empty message.
        timestamp = str(int(now.timestamp()))
        body |= {"timestamp": timestamp, "sign": _sign(f"{timestamp}\n{secret}".encode(), b"")}
    return Payload(msgspec.json.encode(body))


def _dingtalk(shown: _Shown, secret: str | None, now: datetime) -> Payload:
    content = "\n".join(filter(None, (shown.title, shown.text, shown.link)))
    body = msgspec.json.encode({"msgtype": "text", "text": {"content": content}, "at": {"isAtAll": False}})
    if not secret:
        return Payload(body)
    timestamp = str(int(now.timestamp() * 1000))
    signature = _sign(secret.encode(), f"{timestamp}\n{secret}".encode())
    return Payload(body, query={"timestamp": timestamp, "sign": signature})


def _sign(key: bytes, content: bytes) -> str:
    return b64encode(hmac.digest(key, content, "sha256")).decode()
