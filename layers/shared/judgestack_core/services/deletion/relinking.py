"""Finds the users of traces in format 1, which missed them under some instrumentations. Erasure needs that first."""

import time

from judgestack_core.domain.job import ErasurePlan
from judgestack_core.domain.paging import Window
from judgestack_core.domain.traces.trace import user_key
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.store.end_users import Relinking

STEP = 50


def is_done(context: Context) -> bool:
    return context.stack.organization.first_format > 1 or context.store.end_users.relinking().is_done


def advance(context: Context, until: float, erasing: str) -> bool:
    """Works until `until`, on the monotonic clock, and says whether every trace has been looked at.

    `erasing` is the key of the user whose erasure waits for this.
    """
    store = context.store
    while not is_done(context):
        page = store.traces.page_of_heads(Window(STEP, store.end_users.relinking().cursor))
        users = store.traces.find_users(head.id for head in page.items if not head.user_id)
        store.end_users.link((user_key(user_id), trace_id) for trace_id, user_id in users.items())
        for trace_id, user_id in users.items():
            store.traces.assign_owner(trace_id, user_id=user_id)
        for key in store.end_users.erased_at(set(map(user_key, users.values())) - {erasing}):
            jobs.start(context, "erasure", ErasurePlan(user_key=key))  # It was asked for, and missed these.
        store.end_users.save_relinking(Relinking(cursor=page.next_cursor, is_done=page.next_cursor is None))
        if page.next_cursor and time.monotonic() > until:
            return False
    return True
