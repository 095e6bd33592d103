"""A behavior: names for one judge's verdicts, and which of them count as detected."""

from collections.abc import Sequence

from judgestack_core.domain.base import Record
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.scale import BINARY, Value


class Option(Record):
    name: str
    value: bool | str
    description: str = ""
    detected: bool | None = None


class Behavior(Record):
    id: str
    judge_id: str
    name: str
    description: str = ""
    categories: list[str] = []
    options: list[Option] = []
    created_at: float

    def options_for(self, spec: JudgeSpec) -> list[Option]:
        """One for each verdict that the judge can give today, under the behavior's name for it if it has one."""
        current = spec.verdict_type.current
        named = {current(option.value): option for option in self.options}
        options = [_under_name(option, named.get(option.value)) for option in _plain_options(spec)]
        if any(option.detected for option in options):
            return [option.model_copy(update={"detected": bool(option.detected)}) for option in options]
        by_default: Sequence[Value] = ([*map(current, self.categories)] or [*named]) if spec.categories else [True]
        return [
            each.model_copy(update={"detected": each.detected is None and each.value in by_default}) for each in options
        ]


def _under_name(plain: Option, named: Option | None) -> Option:
    """An option that was only called after its category follows a rename of it."""
    if named is None:
        return plain
    name = plain.name if named.name == named.value else named.name
    return Option(name=name, value=plain.value, description=named.description, detected=named.detected)


def _plain_options(spec: JudgeSpec) -> list[Option]:
    if spec.scale != BINARY:
        return [Option(name=each.name, value=each.name, description=each.description) for each in spec.categories]
    yes, no = (spec.outcomes.yes, spec.outcomes.no) if spec.outcomes else ("true", "false")
    return [Option(name=yes, value=True), Option(name=no, value=False)]
