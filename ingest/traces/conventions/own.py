"""The attributes that an application sets for canaryloop itself."""

from canaryloop.ingest.traces.conventions.convention import ANY_VALUE, WORTH_KEEPING, Convention

OWN_ATTRIBUTES = "canaryloop.attributes."
# The row of a span whose framework may have made up its session has this attribute, until the turn is made.
DOUBTFUL_SESSION = "canaryloop.doubtful_session"

OWN = Convention(
    {name: (f"canaryloop.{name}",) for name in (*WORTH_KEEPING, "cost_usd")}
    | {
        "input": ("canaryloop.question",),
        "output": ("canaryloop.answer",),
        "environment": (OWN_ATTRIBUTES + "environment",),
    },
    {"canaryloop.question": {ANY_VALUE: "agent"}},
    rank=0,
)
