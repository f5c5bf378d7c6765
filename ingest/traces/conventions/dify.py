"""Dify names its spans' kinds, session and user as Alibaba Cloud does. Its texts are under OpenInference's names."""

from canaryloop.ingest.traces.conventions.convention import Convention
from canaryloop.ingest.traces.conventions.openinference import KINDS

DIFY = Convention(
    {"session_id": ("gen_ai.session.id",), "user_id": ("gen_ai.user.id",), "evidence": ("retrieval.document",)},
    {"gen_ai.span.kind": KINDS},
)
