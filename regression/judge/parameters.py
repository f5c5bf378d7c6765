"""Adapts the judge's parameters to a model that refuses some of them, as reasoning models refuse `temperature`."""

import logging

from pydantic import JsonValue

from canaryloop.settings import Settings

_log = logging.getLogger(__name__)

Parameters = dict[str, JsonValue]

# These only tune sampling. Temperature is last, so that it stays where a model takes either it or top_p.
_OPTIONAL = ("top_p", "top_k", "presence_penalty", "frequency_penalty", "seed", "temperature")
# This is kept for the life of the process, since the service opens the judge again for every few sessions.
_ACCEPTED: dict[str, Parameters] = {}


def parameters_to_send(settings: Settings) -> Parameters:
    """Return the parameters that the model is known to accept, or else those of the settings."""
    return _ACCEPTED.get(_judge_key(settings), settings.judge_parameters)


def after_refusal(parameters: Parameters, complaint: str) -> Parameters | None:
    """Return the parameters to try next, or None if the complaint names none that the judge can do without."""
    # A limit on tokens bounds the cost, so it is renamed and never left out.
    if "max_tokens" in parameters and "max_completion_tokens" in complaint:
        return {"max_completion_tokens": parameters["max_tokens"]} | _without(parameters, "max_tokens")
    refused = next((name for name in _OPTIONAL if name in parameters and name in complaint.lower()), None)
    return _without(parameters, refused) if refused else None


def remember_accepted(settings: Settings, parameters: Parameters) -> None:
    """Keep the parameters with which a refused request succeeded, so that later requests begin with them."""
    if parameters != parameters_to_send(settings):
        _ACCEPTED[_judge_key(settings)] = parameters
        refused = ", ".join(name for name in settings.judge_parameters if name not in parameters)
        _log.warning("The judge's model refuses %s, so it is asked with the parameters %s.", refused, parameters)


def _without(parameters: Parameters, name: str) -> Parameters:
    return {other: value for other, value in parameters.items() if other != name}


def _judge_key(settings: Settings) -> str:
    return settings.model_dump_json(include={"judge_url", "judge_model", "judge_parameters"})
