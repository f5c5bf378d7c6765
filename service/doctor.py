"""Runs the doctor inside a running service."""

from canaryloop.analysis.doctor.examine import examine, read_window
from canaryloop.analysis.doctor.models import Diagnosis
from canaryloop.clock import utc_now
from canaryloop.service.runtime import Runtime

_PATIENCE_SECONDS = 5


def diagnose(runtime: Runtime, agent: str, last: str, *, alone: bool = False) -> Diagnosis:
    """Examine what agents send, including what this process has only just accepted or refused."""
    window = read_window(last)
    runtime.sink.catch_up()
    runtime.intake_counters.flush(renew=True)
    store, settings = runtime.store, runtime.settings
    return examine(
        store,
        settings,
        utc_now(),
        agent=agent.strip(),
        alone=alone,
        window=window,
        patience=_PATIENCE_SECONDS,
        calibrated_judge=runtime.calibrated_judge(),
    )
