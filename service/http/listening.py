"""Opens the socket that a process answers on."""

import errno
import socket

from canaryloop.errors import ConflictError, InputError


def listen(host: str, port: int) -> socket.socket:
    """Return a listening socket. Port 0 picks a free port."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConflictError(
                f"Port {port} on {host} is in use. Stop what holds it, or choose another with --port (0 picks one)."
            ) from None
        raise InputError(f"The service cannot listen on {host}, port {port}: {error.strerror}.") from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
