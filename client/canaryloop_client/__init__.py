"""Sends an agent's turns and its users' feedback to canaryloop, without blocking or raising into the application."""

from canaryloop_client._assign import assign
from canaryloop_client._client import Client
from canaryloop_client._counts import Counts
from canaryloop_client._turn import TimedTool, Turn, current_turn

__all__ = ["Client", "Counts", "TimedTool", "Turn", "assign", "current_turn"]
