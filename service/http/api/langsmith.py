"""The part of LangSmith's API that its SDK sends runs and feedback to."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID, uuid4

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor

from canaryloop.clock import utc_now
from canaryloop.errors import InputError, NotFoundError, UnavailableError
from canaryloop.ingest.events.one_agent import own_spans
from canaryloop.ingest.sdks.langfuse.scores import Scores
from canaryloop.ingest.sdks.langsmith.bodies import Sent, read_batch, read_multipart, read_object, unpack_zstd
from canaryloop.ingest.sdks.langsmith.feedback import deletion_rows, update_rows
from canaryloop.monitoring.counters import count_spans
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.api.langfuse import JSON_BODY, REFUSALS, receive_scores
from canaryloop.service.http.api.otlp import EXPORT_DESCRIPTION, receive_export
from canaryloop.service.http.bodies import receive_body
from canaryloop.service.runtime import runtime_of
from canaryloop.store.writer import Reservation

router = APIRouter(tags=["LangSmith"])

_OF_JSON: dict[str, Any] = {"openapi_extra": JSON_BODY, "responses": REFUSALS}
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


@router.get("/info")
async def describe_server(request: Request) -> dict[str, Any]:
    """Tell the SDK how to send. From this version of LangSmith's on, it sends feedback in the background."""
    largest = min(_LARGEST_BATCH_BYTES, runtime_of(request).settings.buffer_bytes // _BATCHES_IN_BUFFER)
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


@router.post("/runs/multipart", status_code=202, openapi_extra=_MULTIPART, responses=REFUSALS)
async def send_run_parts(request: Request) -> dict[str, str]:
    """Take the starts and ends of runs, and feedback. If some are refused the status is 422, and the rest is stored."""
    return await _receive(request, partial(read_multipart, content_type=request.headers.get("content-type", "")))


@router.post("/runs/batch", status_code=202, **_OF_JSON)
async def send_run_batch(request: Request) -> dict[str, str]:
    """Take the arrays `post` and `patch` of runs."""
    return await _receive(request, read_batch)


@router.post("/runs", status_code=202, **_OF_JSON)
async def send_one_run(request: Request) -> dict[str, str]:
    """Take the start of one run, or all of it."""
    return await _receive(request, lambda body: Sent(posts=[{"id": str(uuid4())} | read_object(body)]))


@router.patch("/runs/{run_uuid}", status_code=202, **_OF_JSON)
async def end_one_run(request: Request, run_uuid: str) -> dict[str, str]:
    """Take the end of one run, even before its start."""
    return await _receive(request, lambda body: Sent(patches=[read_object(body) | {"id": run_uuid}]))


@router.post("/otel/v1/traces", **EXPORT_DESCRIPTION)
async def send_runs_as_spans(request: Request) -> Response:
    """The same as `/v1/traces`, for the SDK's OpenTelemetry mode."""
    return await receive_export(request, "traces")


@router.post("/feedback", **_OF_JSON)
async def send_feedback(request: Request) -> dict[str, str]:
    """Take feedback on a run or a thread, even before its run."""
    read = runtime_of(request).run_reader.read_feedback
    return _only(await receive_scores(request, "langsmith", lambda body, now: read([read_object(body)], now)))


@router.patch("/feedback/{feedback_id}", **_OF_JSON)
async def update_feedback(request: Request, feedback_id: str) -> dict[str, str]:
    """Change the score, value, correction or comment of feedback, even if that is still on its way."""
    reader = runtime_of(request).score_reader
    update = partial(reader.reduce, to_rows=partial(update_rows, reader.meanings))
    named = {"id": feedback_id}
    return _only(await receive_scores(request, "langsmith", lambda body, now: update([read_object(body) | named], now)))


@router.delete("/feedback/{feedback_id}", responses=REFUSALS)
async def delete_feedback(request: Request, feedback_id: str) -> dict[str, str]:
    """Withdraw feedback, even if it is still on its way. An unknown id is no error."""
    delete = partial(runtime_of(request).score_reader.reduce, to_rows=deletion_rows)
    return _only(await receive_scores(request, "langsmith", lambda _, now: delete([{"id": feedback_id}], now)))


@router.post("/sessions", **_OF_JSON)
@router.patch("/sessions/{project_id}", **_OF_JSON)
async def name_project(request: Request) -> dict[str, Any]:
    """Reply with the project as it was sent, which `evaluate` needs before it runs. Projects are not kept."""
    sent = read_object(await request.body())
    project = {key: sent.get(key) for key in ("name", "reference_dataset_id")}
    return project | {"id": request.path_params.get("project_id") or sent.get("id"), "tenant_id": str(UUID(int=0))}


@router.api_route("/{rest:langsmith}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"], include_in_schema=False)
async def refuse_the_rest() -> None:
    raise NotFoundError(
        "This is canaryloop, which takes LangSmith's runs and feedback and serves no more of its API. "
        "LANGSMITH_ENDPOINT should be the service's address, with no path."
    )


def _only(scores: Scores) -> dict[str, str]:
    if reason := scores.receipts[0].reason:
        raise InputError(reason)
    return {"id": scores.receipts[0].id}


async def _receive(request: Request, split: Callable[[bytes], Sent]) -> dict[str, str]:
    """The SDK reads no reply that is a success, so only a failure can tell it of runs that were refused."""
    service = runtime_of(request)
    codec = unpack_zstd if request.headers.get("content-encoding", "").lower() == "zstd" else None
    with service.intake_counters.counting_body("langsmith"), Reservation(service.buffer) as reservation:
        try:
            body = await receive_body(request, service.buffer, reservation, codec=codec)
        except HTTPException as error:
            raise UnavailableError(error.detail) from None
        export = await asyncio.to_thread(lambda: service.run_reader.read(split(body), utc_now()))
        export = own_spans(export, caller_of(request).agent)
        if export.rows:
            reservation.resize(len(export.rows))
            await service.sink.writer.write(export.rows)
    count_spans("runs", export.fates)
    service.intake_counters.count_export("langsmith", export)
    if refused := export.fates["refused"]:
        counts = f"{refused:,} of {export.fates.total():,} were refused, and the rest is stored."
        raise InputError(" ".join([counts, *export.reasons]))
    return {"message": "Accepted"}
