"""A TCP relay on loopback, to stand for a load balancer, a proxy that ends TLS, or a network that loses replies."""

import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from itertools import cycle
from socketserver import BaseRequestHandler, ThreadingTCPServer


@contextmanager
def relay(*ports, lose_reply_to=None, most_bytes=float("inf"), is_open=lambda: True, certificate=None, on_request=None):
    """Yields its port. Each socket goes to the next of `ports`.

    It is cut in place of the reply to those bytes, or once its replies would pass `most_bytes`. A new socket is
    cut at once unless `is_open()`. With `certificate`, clients must speak TLS. `on_request` gets the bytes that
    clients send.
    """
    turns = cycle(ports)

    class Handler(BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", next(turns))) as server:
                losing, replied = False, 0
                admitted = is_open()
                while admitted:
                    source = select.select([self.request, server], [], [])[0][0]
                    data = source.recv(65536)
                    replied += len(data) * (source is server)
                    if not data or (losing and source is server) or replied > most_bytes:
                        return
                    if on_request and source is not server:
                        on_request(data)
                    losing = losing or (lose_reply_to is not None and lose_reply_to in data)
                    (self.request if source is server else server).sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            listener.socket = context.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield listener.server_address[1]
        finally:
            listener.shutdown()
