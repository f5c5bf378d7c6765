"""An exporter that speaks gRPC to the service's port is told so, and so is whoever asks the doctor."""

import socket

import pytest

from tests.service.running import run_command, running_service

pytestmark = pytest.mark.slow

# How every gRPC connection begins: the preface of HTTP/2, and a frame of settings.
OPENING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000 04 00 00000000")
ADVICE = "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"


def connect(service):
    return socket.create_connection((service.client.base_url.host, service.client.base_url.port), timeout=20)


def test_the_exporter_the_log_and_the_doctor_all_name_the_protocol_to_set(tmp_path):
    with running_service(tmp_path) as service:
        for _ in range(3):
            with connect(service) as connection:
                connection.sendall(OPENING)
                assert ADVICE.encode() in connection.makefile("rb").read()
        with connect(service) as connection:
            connection.sendall(b"\x00 no protocol at all\r\n\r\n")
            assert connection.makefile("rb").readline().startswith(b"HTTP/1.1 400")
        assert service.log.read_text().count(ADVICE) == 1
        (finding,) = [each for each in service.client.get("/v1/doctor").json()["findings"] if each["count"]]
        assert (finding["subject"], finding["count"]) == ("grpc", 3)
        done = run_command("doctor", "--url", service.url)
        assert done.returncode == 1 and ADVICE in done.stdout


def test_a_body_that_begins_like_http2_is_an_ordinary_request(tmp_path):
    head = "POST /v1/events HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Expect: 100-continue\r\nContent-Length: {len(OPENING)}\r\n\r\n"
    with running_service(tmp_path) as service, connect(service) as connection, connection.makefile("rb") as reply:
        connection.sendall(head.encode())
        assert reply.readline().startswith(b"HTTP/1.1 100") and reply.readline() == b"\r\n"
        connection.sendall(OPENING)
        assert reply.readline().startswith(b"HTTP/1.1 ")
