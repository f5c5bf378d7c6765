"""Sums up the queue's items again after their failures have changed, and removes their earlier rows."""

from contextlib import closing
from typing import Any

from canaryloop.analysis.sessions.settling.workspace import Workspace
from canaryloop.review.queue.items import sum_up_items
from canaryloop.settings import Settings
from canaryloop.store.claims import claimed
from canaryloop.store.copying import wait_for_copying
from canaryloop.store.database import Store
from canaryloop.store.mutations import mutate

# The groups' ids are written into a statement, which ClickHouse reads back up to a length of 256 KiB.
_GROUPS_AT_ONCE = 10_000


def wait_for_queue(store: Store) -> None:
    """Wait for whoever is filling the queue, splitting an item or making a case just now."""
    wait_for_copying(store)
    with claimed(store, "reviews"):
        pass


def renew_items(store: Store, settings: Settings, groups: str, **parameters: Any) -> None:
    """Sum up again the groups that the SQL `groups` selects, and delete their earlier rows."""
    wait_for_queue(store)
    with store.connection() as connection, closing(Workspace(connection, settings)) as workspace:
        workspace.stage("renewed", f"SELECT DISTINCT group_id FROM ({groups}) WHERE group_id != ''", **parameters)
        if not (renewed := [group for (group,) in workspace.rows("SELECT group_id FROM renewed")]):
            return
        began = connection.now_us()
        sum_up_items(workspace, "SELECT group_id FROM renewed")
        earlier = "group_id IN {groups:Array(String)} AND settled < fromUnixTimestamp64Micro({began:Int64})"
        for start in range(0, len(renewed), _GROUPS_AT_ONCE):
            mutate(connection, "items", "DELETE", earlier, groups=renewed[start : start + _GROUPS_AT_ONCE], began=began)
