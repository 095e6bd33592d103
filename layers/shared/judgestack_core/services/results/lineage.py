"""Which of a judge's versions ask the same thing, and so may be added up."""

from itertools import pairwise

from judgestack_core.api.stats import Change
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.services.context import Context

MAX_VERSIONS_MARKED = 20


class Lineage:
    """Reads each other version once, and only if it is asked about."""

    def __init__(self, context: Context, judge: Judge) -> None:
        self._judges, self._judge = context.store.judges, judge
        self._specs: dict[int, JudgeSpec | None] = {judge.version: judge.spec}
        self._alike = {judge.version: True}

    def spec_of(self, version: int) -> JudgeSpec | None:
        if version not in self._specs:
            found = self._judges.version(self._judge.id, version)
            self._specs[version] = found.spec if found else None
        return self._specs[version]

    def is_alike(self, version: int) -> bool:
        if version not in self._alike:
            spec = self.spec_of(version)
            self._alike[version] = spec is not None and self._judge.spec.asks_the_same_as(spec)
        return self._alike[version]

    def changes(self, since: float) -> list[Change]:
        """The versions since then that ask something else than the one before, oldest first."""
        if self._judge.version == 1 or self._judge.updated_at < since:
            return []
        listed = self._judges.versions(self._judge.id, MAX_VERSIONS_MARKED + 1)[::-1]
        return [
            Change(version=after.version, at=after.updated_at)
            for before, after in pairwise(listed)
            if after.updated_at >= since and not after.spec.asks_the_same_as(before.spec)
        ]
