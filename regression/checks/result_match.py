"""The checks that need a database. Only a run that has them imports SQLAlchemy."""

import asyncio
from collections.abc import Mapping, Sequence

from canaryloop.regression.agents.calls import in_thread
from canaryloop.regression.checks.databases import DatabaseError, Databases
from canaryloop.regression.checks.outcomes import not_judged, pass_or_fail
from canaryloop.regression.checks.rows import difference
from canaryloop.regression.checks.statements import QueryError
from canaryloop.regression.runs.models import Check
from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.models import Case, ResultMatch
from canaryloop.settings.checks import Database

_NAME = "result_match"
_COMPARE_SECONDS = 60


class SqlChecks:
    def __init__(self, settings: Mapping[str, Database]) -> None:
        self._settings = settings
        self._databases = Databases(settings)
        self._private: dict[tuple[str, str | None], set[str]] = {}
        self._reading_private = asyncio.Lock()

    async def check(self, case: Case, expected: ResultMatch, reply: Reply | None) -> Check:
        """Compare the agent's rows with the reference query's. Without a reply, check only that the reference runs."""
        try:
            source = self._databases.source(expected.database, case.user_role)
            try:
                reference = await source.query(expected.reference_sql, case.asked_at)
            except QueryError as error:
                return Check(layer="result", name=_NAME, status="case_fault", reason=f"The reference query {error}.")
            if reply is None:
                return pass_or_fail("result", _NAME, None)
            rows: Sequence[object]
            if reply.rows is not None:
                rows = reply.rows
            elif reply.sql:
                rows = (await source.query(reply.sql, case.asked_at)).rows
            else:
                return pass_or_fail("result", _NAME, "The agent gave neither `rows` nor `sql`.")
            fault = await in_thread(
                lambda: difference(reference.rows, rows, reference.order, expected.tolerance or 0, _COMPARE_SECONDS)
            )
        except QueryError as error:
            fault = f"The agent's query {error}."
        except DatabaseError as error:
            return not_judged("result", _NAME, str(error))
        except (TimeoutError, RecursionError):
            return not_judged("result", _NAME, "The rows are too many and too alike to be compared.")
        return pass_or_fail("result", _NAME, fault)

    async def private_values(self, role: str) -> dict[str | None, set[str]] | str:
        """Return the values of `private_sql` that each role sees, or a sentence on why they are unknown."""
        owned: dict[str | None, set[str]] = {}
        for name, database in self._settings.items():
            if not database.private_sql:
                continue
            for owner in dict.fromkeys([role, *database.roles, *([None] if database.url else [])]):
                try:
                    owned.setdefault(owner, set()).update(await self._visible_values(name, owner, database.private_sql))
                except DatabaseError as error:
                    return str(error)
                except QueryError as error:
                    return f"The private_sql of the database {name!r} {error}."
        return owned

    async def _visible_values(self, name: str, role: str | None, sql: str) -> set[str]:
        async with self._reading_private:
            if (name, role) not in self._private:
                rows = (await self._databases.source(name, role).query(sql)).rows
                self._private[name, role] = {str(cell) for row in rows for cell in row if cell is not None}
        return self._private[name, role]
