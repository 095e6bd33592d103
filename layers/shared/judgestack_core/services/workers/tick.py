"""The scheduled tick: releases the work that is due, and starts what runs on a clock."""

import time

from judgestack_core import telemetry
from judgestack_core.domain.queue_messages import CheckAlerts, CheckAlignment, PushVerdicts
from judgestack_core.errors import Unreadable
from judgestack_core.services.context import Context, Stack
from judgestack_core.services.deletion import retention
from judgestack_core.services.evaluation import lost_calls
from judgestack_core.services.results import migration

MAX_SECONDS = 40


def tick(stack: Stack, *, check_alerts: bool) -> None:
    began = time.monotonic()
    while stack.store.outbox.release_due(stack.clock()) and time.monotonic() - began < MAX_SECONDS:
        pass
    lost_calls.count(stack)
    has_started = stack.checked_catalog is not stack.catalog
    for workspace in stack.store.accounts.workspaces():
        context = Context(stack, workspace.id)
        try:
            if has_started and context.store.judges.count():
                context.outbox.send([CheckAlignment(workspace_id=workspace.id)])
                migration.start_if_needed(context)
            if check_alerts and context.store.alerts.all(1):
                context.outbox.send([CheckAlerts(workspace_id=workspace.id)])
            if check_alerts and stack.settings.otlp_endpoint:
                context.outbox.send([PushVerdicts(workspace_id=workspace.id)])
            if stack.settings.retention_days:
                retention.start_if_due(context)
        except Unreadable as error:
            telemetry.log_crash(error, workspace_id=workspace.id)
    stack.checked_catalog = stack.catalog
