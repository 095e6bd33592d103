"""A judge as it is stored: what it asks, what it may answer, and when it runs."""

from functools import cached_property
from typing import Literal, NamedTuple

from pydantic import Field

from judgestack_core.domain import jsontext
from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.judges import template
from judgestack_core.domain.judges.filters import Condition
from judgestack_core.domain.judges.scale import JudgeType, Scale
from judgestack_core.domain.judges.verdict_types import Binary, Classification, Score, VerdictType, YesOrNo

JudgeSource = Literal["model", "rule", "external"]
Scope = Literal["trace", "session", "span"]

UNSAVED = "draft"
"""The id of a judge that is only being tried."""
TIERS = ("fast", "medium", "max")
_TIER_ALIASES = {"paragon-fast": "fast", "paragon-md": "medium", "paragon-max": "max"}


def canonical_model(reference: str) -> str:
    return _TIER_ALIASES.get(reference.removeprefix("polarity/"), reference)


class Outcomes(Record):
    yes: str
    no: str


class Category(Record):
    name: str
    description: str = ""


class Selection(Record):
    """A JSONPath, and which of its matches to keep."""

    path: str
    pick: Literal["all", "first", "last"] = "all"


class After(Record):
    """Another judge, and the condition that its verdict must meet."""

    judge_id: str
    condition: str


class Screen(Record):
    """A cheap model that answers in place of the judge's own, where it has been shown to agree."""

    model: str
    max_disagreement: float = 0.05
    max_missed: float = 0.1


class EvaluationSettings(Record):
    mode: Literal["on_demand", "continuous"] = "on_demand"
    sampling_rate: float = 1.0
    requires_vars: bool = True
    shorten: bool = True
    filter: list[Condition] = []
    daily_budget_usd: float | None = None
    scope: Scope = "trace"
    after: After | None = None


class JudgeSpec(Record):
    """Everything about a judge that its author decides."""

    name: str
    type: JudgeType
    source: JudgeSource = "model"
    rule: list[Condition] = []
    prompt: str = ""
    model: str = "fast"
    screen: Screen | None = None
    temperature: float | None = None
    description: str = ""
    notes: str = ""
    version_label: str | None = None
    variables: list[str] | None = None
    """None follows the prompt's references."""
    variable_mapping: dict[str, str | Selection] = {}
    constants: dict[str, str] = {}
    pass_on: YesOrNo = "yes"
    outcomes: Outcomes | None = None
    categories: list[Category] = []
    former_names: dict[str, str] = {}
    """Each name that a category has had, with the one that it has now."""
    score_min: float = 0.0
    score_max: float = 1.0
    tolerance: float | None = None
    evaluation_settings: EvaluationSettings = Field(default_factory=EvaluationSettings)

    @cached_property
    def references(self) -> list[str]:
        return template.references(self.prompt)

    @property
    def declared_variables(self) -> list[str]:
        return self.references if self.variables is None else self.variables

    @cached_property
    def basis(self) -> str:
        """A digest of what decides a verdict. Alignment belongs to it, so a rename does not reset alignment."""
        deciding = [self.type, self.prompt, canonical_model(self.model), self.temperature, self.categories]
        seen = [sorted(self.variable_mapping.items()), sorted(self.constants.items()), self.evaluation_settings.scope]
        named = [self.outcomes] if self.outcomes else []  # Left out when unset, so that stored digests still match.
        ruled = [self.source, self.rule] if self.source != "model" else []
        return digest(jsontext.dump([deciding, seen, self.score_min, self.score_max, *named, *ruled]), length=12)

    @cached_property
    def verdict_type(self) -> VerdictType:
        match self.type:
            case "binary":
                return Binary(self.pass_on, self._outcome_names)
            case "classification":
                return Classification({each.name: each.description for each in self.categories}, self.former_names)
            case "score":
                return Score(self.score_min, self.score_max, self.tolerance)

    @property
    def _outcome_names(self) -> tuple[str, str] | None:
        return (self.outcomes.yes, self.outcomes.no) if self.outcomes else None

    def verdict_type_under(self, latest: JudgeSpec) -> VerdictType:
        """How this version's verdicts read today: the latest says which answer passes, and what each is called."""
        return self.verdict_type.under(latest.verdict_type)

    def asks_the_same_as(self, older: JudgeSpec) -> bool:
        """Whether their verdicts may be added up: they differ in nothing that decides one, but for answers' names."""
        is_turned = self._outcome_names and older._outcome_names == self._outcome_names[::-1]
        return not is_turned and self._without_names(self) == self._without_names(older)

    def _without_names(self, spec: JudgeSpec) -> list[object]:
        categories = {self.verdict_type.current(each.name): each.description for each in spec.categories}
        deciding = [spec.scale, spec.prompt, canonical_model(spec.model), spec.temperature, categories]
        if spec.source == "external":
            return [spec.scale]
        return [*deciding, spec.rule, spec.variable_mapping, spec.constants, spec.evaluation_settings.scope]

    @property
    def scale(self) -> Scale:
        return self.verdict_type.scale


class Judge(Record):
    """One immutable version of a judge."""

    id: str
    version: int
    spec: JudgeSpec
    created_at: float
    updated_at: float
    updated_by: str
    continuous_since: float | None = None

    @classmethod
    def unsaved(cls, spec: JudgeSpec) -> Judge:
        """A judge to try out, which has no id of its own."""
        return cls(id=UNSAVED, version=0, spec=spec, created_at=0, updated_at=0, updated_by="")

    @property
    def follows(self) -> str | None:
        """The id of the judge that this one runs after."""
        after = self.spec.evaluation_settings.after
        return after.judge_id if after else None

    @property
    def judges_sessions(self) -> bool:
        return self.spec.evaluation_settings.scope == "session"


class Revision(NamedTuple):
    """A judge before and after a change. They are the same version if nothing changed."""

    before: Judge
    after: Judge
