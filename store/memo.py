"""The former name of `TableCache`, until the review service imports that."""

from canaryloop.store.follow import TableCache

Memo = TableCache
