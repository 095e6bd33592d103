"""Behaviors."""

from judgestack_core.domain.monitoring.behavior import Behavior
from judgestack_core.ports.table import Table
from judgestack_core.store.documents import Collection


class Behaviors:
    def __init__(self, table: Table, workspace_id: str) -> None:
        self._behaviors = Collection(table, Behavior, f"{workspace_id}#behaviors")

    def get(self, behavior_id: str) -> Behavior | None:
        return self._behaviors.get(behavior_id)

    def all(self) -> list[Behavior]:
        return self._behaviors.all()

    def save(self, behavior: Behavior) -> None:
        self._behaviors.save(behavior.id, behavior)

    def delete(self, *behavior_ids: str) -> None:
        self._behaviors.delete(*behavior_ids)
