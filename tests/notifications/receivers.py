"""Stand-ins for the services, on loopback. Each checks a request by its service's rules, and refuses as that does."""

import base64
import hashlib
import hmac
import json
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

KINDS = ("webhook", "slack", "feishu", "dingtalk")
TOKEN = "t0ken-in-the-address"
SECRETS = {
    "webhook": "whsec_" + base64.b64encode(b"k" * 32).decode(),
    "slack": None,
    "feishu": "feishu-s3cret",
    "dingtalk": "SECdingtalk-s3cret",
}


def mac(key, content):
    return base64.b64encode(hmac.new(key, content, hashlib.sha256).digest()).decode()


class Receiver:
    """`replies` are given first, one a request. While `open` is cleared, requests hang."""

    def __init__(self, kind, clock):
        self.kind, self.clock, self.secret = kind, clock, SECRETS[kind]
        self.requests, self.taken, self.texts, self.replies = [], [], [], []
        self.open = threading.Event()
        self.open.set()

    def channel(self, **changes):
        return {"kind": self.kind, "url": self.url, "secret": self.secret} | changes

    @property
    def titles(self):
        return [text.splitlines()[0] for text in self.texts]

    def answer(self, path, headers, raw):
        self.requests.append(headers)
        self.open.wait()
        if self.replies:
            return self.replies.pop(0)
        query, body = parse_qs(urlsplit(path).query), json.loads(raw)
        assert headers["Content-Type"].startswith("application/json")
        assert query["access_token"] == [TOKEN]
        status, reply, text = getattr(self, self.kind)(query, headers, raw, body)
        if text:
            self.taken.append(body)
            self.texts.append(text)
        return status, reply if isinstance(reply, str) else json.dumps(reply), {}

    def webhook(self, query, headers, raw, body):
        stamp, key = headers["webhook-timestamp"], base64.b64decode(self.secret[6:])
        signature = "v1," + mac(key, f"{headers['webhook-id']}.{stamp}.".encode() + raw)
        if headers["webhook-signature"] != signature or abs(int(stamp) - self.clock()) > 300:
            return 401, "", None
        return 204, "", f"{body['title']}\n{body['text']}\n{body['link']}"

    def slack(self, query, headers, raw, body):
        texts = [(block["type"], block["text"]) for block in body["blocks"]]
        for kind, text in texts:
            types, longest = {"header": (["plain_text"], 150), "section": (["plain_text", "mrkdwn"], 3000)}[kind]
            if text["type"] not in types or not 1 <= len(text["text"]) <= longest:
                return 400, "invalid_blocks", None
        return 200, "ok", "\n".join([*(text["text"] for _, text in texts), body["text"]])

    def feishu(self, query, headers, raw, body):
        stamp = body.get("timestamp", "0")
        if body.get("sign") != mac(f"{stamp}\n{self.secret}".encode(), b"") or abs(int(stamp) - self.clock()) > 3600:
            return 200, {"code": 19021, "msg": "sign match fail"}, None
        if len(raw) > 20_000 or body["msg_type"] != "interactive":
            return 200, {"code": 9499, "msg": "Bad Request"}, None
        words, *actions = body["card"]["elements"]
        texts = [body["card"]["header"]["title"], words["text"]]
        assert {text["tag"] for text in texts} == {"plain_text"}
        links = [button["url"] for action in actions for button in action["actions"]]
        return 200, {"code": 0, "msg": "success"}, "\n".join([*(text["content"] for text in texts), *links])

    def dingtalk(self, query, headers, raw, body):
        (stamp,) = query.get("timestamp", ["0"])
        signature = mac(self.secret.encode(), f"{stamp}\n{self.secret}".encode())
        if query.get("sign") != [signature] or abs(int(stamp) / 1000 - self.clock()) > 3600:
            return 200, {"errcode": 310000, "errmsg": "sign not match"}, None
        assert (len(raw) <= 20_000, body["msgtype"], body["at"]) == (True, "text", {"isAtAll": False})
        return 200, {"errcode": 0, "errmsg": "ok"}, body["text"]["content"]


@contextmanager
def receiving(kind, clock=time.time, certificate=None):
    receiver = Receiver(kind, clock)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            raw = self.rfile.read(int(self.headers["Content-Length"]))
            status, reply, headers = receiver.answer(self.path, self.headers, raw)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            with suppress(ConnectionError):  # The sender may have given up.
                self.end_headers()
                self.wfile.write(reply.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        receiver.url = (
            f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}/hook?access_token={TOKEN}"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.open.set()
            server.shutdown()
