"""The attributes that an application sets for canaryloop itself."""

from canaryloop.ingest.otlp.conventions.convention import ANY_VALUE, WORTH_KEEPING, Convention

OWN_ATTRIBUTES = "canaryloop.attributes."

OWN = Convention(
    {name: (f"canaryloop.{name}",) for name in (*WORTH_KEEPING, "cost_usd")}
    | {
        "input": ("canaryloop.question",),
        "output": ("canaryloop.answer",),
        "environment": (OWN_ATTRIBUTES + "environment",),
    },
    {"canaryloop.question": {ANY_VALUE: "agent"}},
)
