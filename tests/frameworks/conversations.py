"""The three simulated conversations that every framework plays."""

from dataclasses import asdict

from tests.adoption.conversations import MODEL, Turn, call_of, history_of

AGENT = "shop"
TOOL_MILLISECONDS = 20

_TOOLS = (
    call_of("run_sql", sql="SELECT sum(amount) AS total FROM orders WHERE region = '华东'"),
    {"name": "run_sql", "args": {"sql": "SELECT state FROM refunds WHERE id = 17"}, "error": "The database is down"},
    call_of("transfer_to_human", reason="退款"),
)
TURNS = [
    Turn("v1", "plain", "u1", "你们周日几点开门?", "早上九点。"),
    Turn("v1", "plain", "u1", "Thanks. Do you ship to Canada?", "Yes, in five days.", (), "thumbs_up"),
    Turn("v2", "handoff", "u2", "我要退 17 号订单的款", "A colleague will help you.", _TOOLS, "thumbs_down"),
    Turn("v2", "failure", "u3", "Where is my parcel?", None),
]


def script_of(version):
    """Return what a program gets as JSON to play one version's turns."""
    return {
        "agent": AGENT,
        "version": version,
        "model": MODEL,
        "tool_milliseconds": TOOL_MILLISECONDS,
        "turns": [asdict(turn) | {"messages": history_of(turn, TURNS)} for turn in TURNS if turn.version == version],
    }
