"""Serves the part of LangSmith's API to which its SDK sends runs and feedback."""

from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID, uuid4

from fastapi import Request, Response
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.datastructures import Headers
from starlette.routing import Match
from starlette.types import Scope

from canaryloop.errors import InputError, NotFoundError
from canaryloop.ingest.sdks.langsmith.bodies import Sent, read_batch, read_multipart, read_object, unpack_zstd
from canaryloop.ingest.sdks.langsmith.feedback import deletion_rows, update_rows
from canaryloop.service.http.access.routing import GuardedRoute, guarded_router
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.api.intake import SDK_JSON_ROUTE, SDK_REFUSALS, CurrentIntake, Intake, only_score_id
from canaryloop.service.http.api.otlp import EXPORT_DESCRIPTION, export_rule, receive_export
from canaryloop.service.http.dependencies import CurrentRuntime

router = guarded_router(tags=["LangSmith"])

_SENDS_DATA = AccessRule("ingest", checked_by_route, rate="ingest", source="langsmith")
_SENDS_NOTHING = AccessRule("ingest", checked_by_route, source="langsmith")
_MULTIPART = {"requestBody": {"required": True, "content": {"multipart/form-data": {}}}}
_LARGEST_BATCH_BYTES = 20 * 2**20
# JSON counts against the buffer several times over, and the SDK sends from several threads.
_BATCHES_IN_BUFFER = 16


class _OtherApi(PathConvertor):
    """Matches the paths of LangSmith's API that are not served, and none of the service's own."""

    regex = (
        "(?:runs/|feedback|sessions|datasets|examples|commits|repos|settings|annotation-queues|public/"
        "|v1/platform/|v2/|api/v[12]/).*"
    )


register_url_convertor("langsmith", _OtherApi())


class _OtherApiRoute(GuardedRoute):
    """Leaves `GET /sessions` and `GET /sessions/ID` to their pages, unless the SDK is asking for its projects."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        is_page = scope.get("method") == "GET" and scope["path"].split("/")[1:2] == ["sessions"]
        if is_page and not Headers(scope=scope).get("user-agent", "").startswith("langsmith"):
            return Match.NONE, {}
        return super().matches(scope)


@router.get("/info")
@_SENDS_NOTHING
async def describe_server(runtime: CurrentRuntime) -> dict[str, Any]:
    """Tell the SDK how to send. The version is the first for which the SDK sends feedback in the background."""
    largest = min(_LARGEST_BATCH_BYTES, runtime.settings.buffer_bytes // _BATCHES_IN_BUFFER)
    return {
        "version": "0.10.0",
        "instance_flags": {"zstd_compression_enabled": True, "gzip_body_enabled": True},
        "batch_ingest_config": {
            "use_multipart_endpoint": True,
            "size_limit": 100,
            "size_limit_bytes": largest,
            "scale_up_qsize_trigger": 1000,
            "scale_up_nthreads_limit": 16,
            "scale_down_nempty_trigger": 4,
        },
    }


@router.post("/runs/multipart", status_code=202, openapi_extra=_MULTIPART, responses=SDK_REFUSALS)
@_SENDS_DATA
async def send_run_parts(intake: CurrentIntake) -> dict[str, str]:
    """Take the starts and ends of runs, and feedback. If some are refused the status is 422, and the rest is stored."""
    content_type = intake.request.headers.get("content-type", "")
    return await _store_runs(intake, partial(read_multipart, content_type=content_type))


@router.post("/runs/batch", status_code=202, **SDK_JSON_ROUTE)
@_SENDS_DATA
async def send_run_batch(intake: CurrentIntake) -> dict[str, str]:
    """Take the arrays `post` and `patch` of runs."""
    return await _store_runs(intake, read_batch)


@router.post("/runs", status_code=202, **SDK_JSON_ROUTE)
@_SENDS_DATA
async def send_one_run(intake: CurrentIntake) -> dict[str, str]:
    """Take the start of one run, or all of it."""
    return await _store_runs(intake, lambda body: Sent(posts=[{"id": str(uuid4())} | read_object(body)]))


@router.patch("/runs/{run_uuid}", status_code=202, **SDK_JSON_ROUTE)
@_SENDS_DATA
async def end_one_run(intake: CurrentIntake, run_uuid: str) -> dict[str, str]:
    """Take the end of one run, even before its start."""
    return await _store_runs(intake, lambda body: Sent(patches=[read_object(body) | {"id": run_uuid}]))


@router.post("/otel/v1/traces", **EXPORT_DESCRIPTION)
@export_rule("langsmith")
async def send_runs_as_spans(intake: CurrentIntake) -> Response:
    """Take spans as `/v1/traces` does, for the SDK's OpenTelemetry mode."""
    return await receive_export(intake, "opentelemetry", "traces")


@router.post("/feedback", **SDK_JSON_ROUTE)
@_SENDS_DATA
async def send_feedback(intake: CurrentIntake) -> dict[str, str]:
    """Take feedback on a run or a thread, even before its run."""
    read = intake.runtime.run_reader.read_feedback
    return only_score_id(await intake.store_scores("langsmith", lambda body, now: read([read_object(body)], now)))


@router.patch("/feedback/{feedback_id}", **SDK_JSON_ROUTE)
@_SENDS_DATA
async def update_feedback(intake: CurrentIntake, feedback_id: str) -> dict[str, str]:
    """Change the score, value, correction or comment of feedback, even if that is still on its way."""
    reader = intake.runtime.score_reader
    update = partial(reader.reduce, to_rows=partial(update_rows, reader.meanings))
    scores = await intake.store_scores(
        "langsmith", lambda body, now: update([read_object(body) | {"id": feedback_id}], now)
    )
    return only_score_id(scores)


@router.delete("/feedback/{feedback_id}", responses=SDK_REFUSALS)
@_SENDS_DATA
async def delete_feedback(intake: CurrentIntake, feedback_id: str) -> dict[str, str]:
    """Withdraw feedback, even if it is still on its way. An unknown id is no error."""
    delete = partial(intake.runtime.score_reader.reduce, to_rows=deletion_rows)
    return only_score_id(await intake.store_scores("langsmith", lambda _, now: delete([{"id": feedback_id}], now)))


@router.post("/sessions", **SDK_JSON_ROUTE)
@_SENDS_NOTHING
async def create_project(request: Request) -> dict[str, Any]:
    """Reply with the project as it was sent, which `evaluate` needs before it runs. Projects are not kept."""
    sent = read_object(await request.body())
    return {key: sent.get(key) for key in ("name", "reference_dataset_id", "id")} | {"tenant_id": str(UUID(int=0))}


@router.patch("/sessions/{project_id}", **SDK_JSON_ROUTE)
@_SENDS_NOTHING
async def update_project(request: Request, project_id: str) -> dict[str, Any]:
    """Reply with the project as it was sent, which `evaluate` needs after it has run."""
    return await create_project(request) | {"id": project_id}


@_SENDS_NOTHING
async def refuse_the_rest() -> None:
    raise NotFoundError(
        "This is canaryloop, which takes LangSmith's runs and feedback and serves no more of its API. "
        "LANGSMITH_ENDPOINT should be the service's address, with no path."
    )


router.add_api_route(
    "/{rest:langsmith}",
    refuse_the_rest,
    methods=["GET", "POST", "PUT", "PATCH", "DELETE"],
    include_in_schema=False,
    route_class_override=_OtherApiRoute,
)


async def _store_runs(intake: Intake, split: Callable[[bytes], Sent]) -> dict[str, str]:
    """Store runs. The SDK reads no successful reply, so only a failure can tell it of runs that were refused."""
    read = intake.runtime.run_reader.read
    codec = unpack_zstd if intake.request.headers.get("content-encoding", "").lower() == "zstd" else None
    export = await intake.store_spans("langsmith", "runs", lambda body, now: read(split(body), now), codec=codec)
    if refused := export.fates["refused"]:
        counts = f"{refused:,} of {export.fates.total():,} were refused, and the rest is stored."
        raise InputError(" ".join([counts, *export.reasons]))
    return {"message": "Accepted"}
