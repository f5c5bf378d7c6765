"""The real SDK, pointed at a service of the tests."""

import os
from contextlib import contextmanager
from uuid import uuid4

import pytest
from langfuse import Langfuse, propagate_attributes
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider


@contextmanager
def sdk_for(service, secret_key="any"):
    """With a provider of its own, it leaves the process's tracing alone. `key` picks it for `@observe`."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("LANGFUSE_", "OTEL_"))]:
            patch.delenv(name)
        patch.setenv("no_proxy", "*")
        key, provider = uuid4().hex, TracerProvider(resource=Resource.create())
        sdk = Langfuse(
            base_url=service.url, public_key=key, secret_key=secret_key, tracer_provider=provider, timeout=60
        )
        sdk.key = key
        try:
            yield sdk
        finally:
            sdk.shutdown()
            provider.shutdown()


@contextmanager
def traced_turn(sdk, agent, version="b", session_id=None, trace_id=None, **fields):
    """Gives the root observation."""
    context = trace_id and {"trace_id": trace_id}
    with (
        sdk.start_as_current_observation(name=agent, trace_context=context, **fields) as span,
        propagate_attributes(version=version, session_id=session_id or uuid4().hex),
    ):
        yield span


def send_turn(sdk, agent, version="b", session_id=None, trace_id=None):
    with traced_turn(sdk, agent, version, session_id, trace_id) as span:
        return span.trace_id
