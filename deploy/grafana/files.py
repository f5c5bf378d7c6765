"""The dashboards as the files that Grafana loads."""

import json
from pathlib import Path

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
        text = json.dumps(dashboard, cls=JSONEncoder, indent=2, sort_keys=True, ensure_ascii=False)
        files[f"{dashboard.uid}.json"] = text + "\n"
    return files
