"""OpenTelemetry's conventions for any service."""

from canaryloop.ingest.traces.conventions.convention import Convention

GENERAL = Convention(
    {
        "service": ("service.name",),
        "service_version": ("service.version",),
        "session_id": ("session.id",),
        "user_id": ("user.id", "enduser.id"),
        "user_role": ("user.roles", "enduser.role"),
        "environment": ("deployment.environment.name", "deployment.environment"),
        "tool_sql": ("db.query.text", "db.statement"),
        "error": ("error.type",),
    },
    rank=130,
)
