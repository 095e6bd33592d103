"""The scheduled tick: releases the work that is due, and starts what runs on a clock."""

import time

from judgestack_core.domain.queue_messages import CheckAlerts
from judgestack_core.domain.times import HOUR
from judgestack_core.services import alerts, jobs
from judgestack_core.services.context import Context, Stack
from judgestack_core.services.erasure import RetentionPlan

MAX_SECONDS = 40


def tick(stack: Stack) -> None:
    for workspace in stack.accounts.workspaces.all():
        context = Context(stack, workspace.id)
        if alerts.stored(context).all(1):
            stack.outbox.send([CheckAlerts(workspace_id=workspace.id)])
        if stack.settings.retention_days:
            sweep = jobs.collection(context).get("retention_sweep")
            if sweep is None or (sweep.is_over and sweep.created_at < context.now - HOUR):
                jobs.start(context, "retention", RetentionPlan(), name="sweep")
    began = time.monotonic()
    while stack.outbox.release_due(stack.clock()) and time.monotonic() - began < MAX_SECONDS:
        pass
