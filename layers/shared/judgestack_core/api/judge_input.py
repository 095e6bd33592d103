"""Checks what people write about a judge, and turns it into the spec that is stored."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from judgestack_core.api.fields import Name, Note, Number, Share, VariableName
from judgestack_core.api.filters import Filter
from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.base import Input, validate
from judgestack_core.domain.judges import renames, template
from judgestack_core.domain.judges.judge import JudgeSource, JudgeSpec, Scope
from judgestack_core.domain.judges.scale import JudgeType
from judgestack_core.domain.judges.verdict_types import (
    PASS_OR_FAIL_WORDS,
    SHORTHANDS,
    YES_OR_NO_WORDS,
    YesOrNo,
    fold,
    yes_or_no,
)
from judgestack_core.errors import Invalid, TooLarge

TYPE_ALIASES = {"categorical": "classification", "numeric": "score"}
_FIELD_ALIASES = {"evaluation_goal": "prompt", "model_id": "model"}


def _read_yes_or_no(value: Any) -> Any:
    """Most YAML libraries turn `yes` and `no` into booleans."""
    if isinstance(value, bool | str) and fold(str(value)) in YES_OR_NO_WORDS:
        return yes_or_no(YES_OR_NO_WORDS[fold(str(value))])
    return value


PassOn = Annotated[YesOrNo, BeforeValidator(_read_yes_or_no)]
OutcomeName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class Outcomes(Input):
    """Names for a binary judge's two answers, such as `refused` and `answered`."""

    yes: OutcomeName
    no: OutcomeName

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: Any) -> Any:
        return {_read_yes_or_no(key): name for key, name in data.items()} if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if fold(self.yes) == fold(self.no):
            raise ValueError("yes and no need different names")
        if PASS_OR_FAIL_WORDS.keys() & {fold(self.yes), fold(self.no)}:
            raise ValueError("name what each answer means, such as refused; use pass_on to say which one passes")
        plain = YES_OR_NO_WORDS | SHORTHANDS
        if plain.get(fold(self.yes)) is False or plain.get(fold(self.no)) is True:
            raise ValueError("an answer cannot be named as its opposite; to make no the good answer, set pass_on")
        return self


class Category(Input):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    description: Annotated[Note, BeforeValidator(lambda value: value or "", json_schema_input_type=str | None)] = ""


Categories = list[
    Annotated[
        Category,
        BeforeValidator(
            lambda value: {"name": value} if isinstance(value, str) else value, json_schema_input_type=Category | str
        ),
    ]
]


class Selection(Input):
    """A JSONPath, and which of its matches to keep."""

    path: str = Field(max_length=1000)
    pick: Literal["all", "first", "last"] = "all"


VariableMapping = dict[VariableName, Annotated[str, StringConstraints(max_length=1000)] | Selection]


class After(Input):
    """Runs the judge only where another's verdict meets a condition. The prompt may read its `{{reason}}`."""

    judge_id: str = Field(max_length=200)
    condition: str = Field("passed == false", max_length=300)


class Screen(Input):
    """A cheap model that is asked first. It decides only once it has been shown to keep within both bounds."""

    model: str = Field(min_length=1, max_length=300)
    max_disagreement: float = Field(0.05, ge=0.001, le=0.5)
    max_missed: float = Field(0.1, ge=0.001, le=0.5)


class EvaluationSettings(Input):
    mode: Literal["on_demand", "continuous"] = "on_demand"
    sampling_rate: Share = 1.0
    requires_vars: bool = True
    shorten: bool = True
    filter: Filter = []
    daily_budget_usd: Annotated[Number, Field(ge=0)] | None = None
    scope: Scope = "trace"
    after: After | None = None


class WholeJudge(Input):
    """The rules that a judge must meet once a change has been applied to it."""

    name: Name
    type: JudgeType
    source: JudgeSource = "model"
    rule: Filter = []
    prompt: str = ""
    model: str = Field("fast", min_length=1, max_length=300)
    screen: Screen | None = None
    temperature: Annotated[Number, Field(ge=0, le=2)] | None = None
    description: Note = ""
    notes: Note = ""
    version_label: Name | None = None
    variables: list[VariableName] | None = Field(None, description="None follows the prompt's references.")
    variable_mapping: VariableMapping = {}
    constants: dict[VariableName, str] = {}
    pass_on: PassOn = "yes"
    outcomes: Outcomes | None = None
    categories: Categories = Field([], max_length=limits.CATEGORIES)
    score_min: Number = 0.0
    score_max: Number = 1.0
    tolerance: Annotated[Number, Field(ge=0)] | None = None
    evaluation_settings: EvaluationSettings = Field(default_factory=EvaluationSettings)

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        settings = self.evaluation_settings
        if self.source == "model" and not self.prompt.strip():
            raise ValueError("prompt: must not be empty")
        if bool(self.rule) != (self.source == "rule"):
            raise ValueError("rule: a judge whose source is rule needs at least one condition, and no other takes any")
        if self.source == "rule" and self.type != "binary":
            raise ValueError(f"type: a rule is binary, and cannot be {self.type}")
        if self.screen and (self.source != "model" or self.type == "score"):
            raise ValueError("screen: only a binary or classification judge with a prompt can have one")
        if self.source == "external":
            if settings.filter or settings.after or settings.sampling_rate < 1 or settings.scope == "span":
                raise ValueError(
                    "evaluation_settings: an external judge cannot have a filter, after, sampling_rate or span scope"
                )
            settings.mode = "continuous"
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.score_min >= self.score_max:
            raise ValueError(f"score_min ({self.score_min:g}) must be less than score_max ({self.score_max:g})")
        if self.type != "score" and ((self.score_min, self.score_max) != (0, 1) or self.tolerance is not None):
            raise ValueError(f"score_min, score_max and tolerance are for score judges, and this one is {self.type}")
        if self.type != "binary" and (self.pass_on != "yes" or self.outcomes):
            raise ValueError(f"pass_on and outcomes are for binary judges, and this one is {self.type}")
        if self.type == "classification" and not self.categories:
            raise ValueError("categories: a classification judge needs the categories that it may choose from")
        if self.type != "classification" and self.categories:
            raise ValueError(f"categories: only a classification judge has them, and this one is {self.type}")
        seen: dict[str, str] = {}
        for category in self.categories:
            if fold(category.name) in seen:
                raise ValueError(
                    f"categories: {seen[fold(category.name)]!r} and {category.name!r} are the same, ignoring case"
                )
            seen[fold(category.name)] = category.name
        return self


def apply_changes(current: JudgeSpec | None, given: Mapping[str, Any]) -> JudgeSpec:
    """A new spec with only the given fields changed. A null puts a field back to its default."""
    fields = current.model_dump(exclude={"former_names"}) if current else {}
    changes = _resolve_aliases(given, fields)
    if current is None and not changes.get("type"):
        changes["type"] = _implied_type(changes)
    if current and (changes.get("source") or current.source) != current.source:
        raise Invalid(f"source: this judge's source is {current.source}, and cannot change; create a new judge")
    is_rule = changes.get("rule") or (changes.get("rule") == [] and not changes.get("prompt"))
    changes["source"] = changes.get("source") or fields.get("source") or ("rule" if is_rule else "model")
    if current and changes.get("type", current.type) != current.type:
        fields |= dict.fromkeys(("pass_on", "outcomes", "categories", "score_min", "score_max", "tolerance"))
    if changes.get("evaluation_settings") is not None:
        changes["evaluation_settings"] = fields.get("evaluation_settings", {}) | changes["evaluation_settings"]
    fields = {name: value for name, value in (fields | changes).items() if value is not None}
    # Variables that only repeat the prompt's references keep following the prompt.
    if fields.get("variables") in (template.references(fields.get("prompt", "")), current and current.references):
        fields.pop("variables", None)
    if len(fields.get("prompt", "").encode()) > limits.PROMPT_BYTES:
        raise TooLarge("prompt: longer than the limit of 100 KB", "prompt_too_large")
    spec = JudgeSpec.model_validate(validate(WholeJudge, fields).model_dump())
    if current and current.categories and spec.categories:
        spec.former_names = renames.former_names(current, spec)
    if len(jsontext.dump(spec)) > limits.JUDGE_BYTES:
        raise TooLarge("the judge, with its constants and categories, is larger than the limit of 300 KB")
    return spec


def _implied_type(changes: Mapping[str, Any]) -> JudgeType:
    if changes.get("categories"):
        return "classification"
    has_prompt = changes.get("source") in (None, "model") and not changes.get("rule")
    return "score" if has_prompt or changes.get("score_max") is not None else "binary"


def _resolve_aliases(given: Mapping[str, Any], current: Mapping[str, Any]) -> dict[str, Any]:
    changes = dict(given)
    for alias, name in _FIELD_ALIASES.items():
        # A client that sends back what it read has both names, and has edited at most one.
        values = {changes.pop(key) for key in (alias, name) if changes.get(key) is not None}
        changes.pop(alias, None)
        if len(values) > 1:
            values.discard(current.get(name))
        if len(values) > 1:
            raise Invalid(f"{alias} is another name for {name}, and the two differ; send one of them")
        if values:
            changes[name] = values.pop()
    if changes.get("type"):
        changes["type"] = TYPE_ALIASES.get(changes["type"], changes["type"])
    return changes
