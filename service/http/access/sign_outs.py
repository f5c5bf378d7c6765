"""Records the sign-ins that have ended, in ClickHouse, so that every process refuses their cookies."""

from canaryloop.service.http.access.caller import SignIn
from canaryloop.store.database import GREETING_SECONDS, Store


def record_sign_out(store: Store, sign_in: SignIn) -> None:
    """End a sign-in. It is on disk when this returns."""
    if not is_signed_out(store, sign_in):
        with store.connection(GREETING_SECONDS) as connection:
            connection.insert("sign_outs", {"sign_in": [sign_in.id], "expires": [sign_in.expires]})


def is_signed_out(store: Store, sign_in: SignIn) -> bool:
    with store.connection(GREETING_SECONDS) as connection:
        return bool(connection.rows("SELECT 1 FROM sign_outs WHERE sign_in = {id:String} LIMIT 1", id=sign_in.id))
