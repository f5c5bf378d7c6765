"""The dashboards as the files that Grafana loads."""

import json
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana import agents, pipeline, rollouts

FOLDER = Path(__file__).with_name("dashboards")


def generate() -> dict[str, str]:
    """By file name."""
    files = {}
    for source in (rollouts, agents, pipeline):
        dashboard = source.build().build()
        for number, panel in enumerate(dashboard.panels, 1):
            panel.id_val = number
        plain = json.loads(json.dumps(dashboard, cls=JSONEncoder), object_hook=_in_view)
        text = json.dumps(plain, indent=2, sort_keys=True, ensure_ascii=False)
        files[f"{dashboard.uid}.json"] = text + "\n"
    return files


def _in_view(fields: dict[str, Any]) -> dict[str, Any]:
    """The SDK tucks every link into a menu, and has no value for the usual place."""
    return {name: value for name, value in fields.items() if (name, value) != ("placement", "inControlsMenu")}
