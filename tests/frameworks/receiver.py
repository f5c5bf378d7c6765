"""The real service within this process, and a receiver that records what a program sends to it."""

import threading
from contextlib import closing, contextmanager

import uvicorn
from starlette.datastructures import Headers

from canaryloop.service.http.app import create_app
from canaryloop.service.http.listening import listen, url_of
from canaryloop.service.runtime import Runtime
from canaryloop.settings import Settings
from canaryloop.streams.intake.sink import open_sink
from tests.frameworks.recording import decode_request


@contextmanager
def application(store):
    """Give the service's ASGI application with the default settings. A report does the work of its periodic jobs."""
    settings = Settings()
    with closing(open_sink(store, settings)) as sink:
        yield create_app(Runtime(store, settings, sink, None))


@contextmanager
def receiver(store):
    """Give a URL on loopback, and the list of all requests to it. The replies are the service's own."""
    requests = []

    async def recording(scope, receive, send):
        messages = [await receive()]
        while messages[-1].get("more_body"):
            messages.append(await receive())
        path = scope["path"] + ("?" + scope["query_string"].decode() if scope["query_string"] else "")
        body = b"".join(message.get("body", b"") for message in messages)
        requests.append(decode_request(scope["method"], path, Headers(scope=scope), body))

        async def receive_again():
            return messages.pop(0) if messages else await receive()

        await app(scope, receive_again, send)

    with application(store) as app, listen("127.0.0.1", 0) as listener:
        server = uvicorn.Server(uvicorn.Config(recording, lifespan="off", log_level="warning", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url_of(listener), requests
        finally:
            server.should_exit = True
            thread.join()
