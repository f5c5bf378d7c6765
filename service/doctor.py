"""The doctor, as a running service answers it."""

from canaryloop.analysis.doctor.examine import examine, read_window
from canaryloop.analysis.doctor.models import Diagnosis
from canaryloop.clock import utc_now
from canaryloop.service.upkeep import Upkeep
from canaryloop.streams.intake.sink import EventSink

_PATIENCE_SECONDS = 5


def diagnose(upkeep: Upkeep, sink: EventSink, agent: str, last: str, *, alone: bool = False) -> Diagnosis:
    """It reflects what this process has just accepted or refused, so that a script may send and then ask."""
    window = read_window(last)
    sink.catch_up()
    upkeep.intake_counters.flush(renew=True)
    store, settings = upkeep.store, upkeep.settings
    return examine(
        store,
        settings,
        utc_now(),
        agent=agent.strip(),
        alone=alone,
        window=window,
        patience=_PATIENCE_SECONDS,
        calibrated_judge=upkeep.calibrated_judge(),
    )
