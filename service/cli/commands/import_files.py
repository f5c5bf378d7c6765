import gc
import json

from typer import Exit

from canaryloop.errors import CanaryloopError
from canaryloop.phrases import counted
from canaryloop.service.cli.commands.calls import Service
from canaryloop.service.cli.commands.flags import FileFlags, Files
from canaryloop.service.cli.console import progress_bar, tell


def import_files(reading: FileFlags, service: Service, files: Files) -> None:
    """Send event files, Langfuse's export or files of OTLP to a running service.

    Sending a file twice is harmless. The exit code is 1 if any event was refused, and 2 if any was not delivered.
    """
    from canaryloop.clock import utc_now
    from canaryloop.ingest.files.load import send_files

    field_map = reading.field_map()
    names: set[tuple[str, str]] = set()

    def send_export(signal: str, body: bytes) -> tuple[int, str]:
        from canaryloop.ingest.traces.export_names import names_in_export  # Slow to import, and of no use for events.

        refused = remote.send_export(signal, body)
        if signal == "traces":
            names.update(names_in_export(body, service.settings))
        return refused

    gc.freeze()  # Or the collector walks every imported module again and again while events stream past.
    with service.connect() as remote:
        try:
            with progress_bar("Sending events") as progress:
                summary = send_files(remote.send_events, files, field_map, utc_now(), progress, send_export)
        except CanaryloopError:
            tell(f"Stopped with {counted(remote.delivered, 'event')} delivered. Importing the files again is safe.")
            raise
    summary.count_names(names)
    tell(*summary.messages())
    if service.as_json:
        counts = {"accepted": summary.accepted, "rejected": summary.rejected}
        exports = {"otlp_requests": summary.exports} if summary.exports else {}
        print(json.dumps(counts | exports | {"messages": summary.messages()}))
    else:
        also = f" and {counted(summary.exports, 'OTLP request')}" if summary.exports else ""
        print(f"Imported {counted(summary.accepted, 'event')}{also}, refused {summary.rejected:,}.")
    if summary.rejected:
        raise Exit(1)
