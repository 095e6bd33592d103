"""Judges and their versions."""

from typing import Any, Literal

from pydantic import Field, model_validator

from judgestack_core.api.common import CostEstimate, Limit, Version
from judgestack_core.api.fields import Name, Note, Number, VariableName
from judgestack_core.api.filters import Condition, Filter
from judgestack_core.api.judge_input import (
    After,
    Categories,
    Category,
    EvaluationSettings,
    Outcomes,
    PassOn,
    Screen,
    VariableMapping,
    apply_changes,
)
from judgestack_core.domain.alignment.summary import AlignmentStatus
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.judges.judge import JudgeSource, JudgeSpec
from judgestack_core.domain.judges.scale import JudgeType
from judgestack_core.domain.judges.verdict_types import YesOrNo
from judgestack_core.domain.times import Moment


class JudgeFields(Input):
    """A new judge, or the fields of one to change."""

    name: Name | None = None
    type: Literal["binary", "classification", "categorical", "score", "numeric"] | None = None
    source: JudgeSource | None = Field(None, description="Where its verdicts come from: by default, a model.")
    rule: Filter | None = Field(None, description="For the source `rule`: conditions that must all hold.")
    prompt: str | None = None
    evaluation_goal: str | None = Field(None, description="Another name for `prompt`.")
    model: str | None = None
    model_id: str | None = Field(None, description="Another name for `model`.")
    screen: Screen | None = None
    temperature: Number | None = None
    description: Note | None = None
    notes: Note | None = None
    version: Name | int | None = Field(None, description="Text is kept as a label. The server numbers the versions.")
    method: Literal["agent", "llm"] | None = Field(None, description="Polarity's name for judging by a model.")
    variables: list[VariableName] | None = None
    variable_mapping: VariableMapping | None = None
    constants: dict[VariableName, str] | None = None
    pass_on: PassOn | None = Field(None, description="For a binary judge, the answer that passes: yes by default.")
    outcomes: Outcomes | None = None
    categories: Categories | None = None
    score_min: Number | None = None
    score_max: Number | None = None
    tolerance: Number | None = Field(None, description="How far a score may be from a label and still agree.")
    evaluation_settings: EvaluationSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _allow_round_trip(cls, data: Any) -> Any:
        """A judge that was read, edited and sent back holds fields that only the server sets."""
        if not isinstance(data, dict) or not data.keys() >= {"id", "created_at"}:
            return data
        return {
            name: value
            for name, value in data.items()
            if name in cls.model_fields or name not in JudgeView.model_fields
        }

    def changes(self) -> dict[str, Any]:
        changes = self.model_dump(exclude_unset=True, exclude={"method", "version"})
        return changes | {"version_label": self.version} if isinstance(self.version, str) else changes


class SettingsView(EvaluationSettings):
    # Release 0.1.0's client refuses a setting that it does not know.
    shorten: bool = Field(True, exclude_if=bool, description="Left out while it is true.")
    after: After | None = Field(None, exclude_if=lambda after: after is None)


class JudgeVersionView(Record):
    version: int
    version_label: str | None
    name: str
    type: JudgeType
    source: JudgeSource = "model"
    rule: list[Condition] = []
    prompt: str
    evaluation_goal: str
    model: str
    model_id: str
    model_name: str | None
    model_company: str | None
    screen: Screen | None = None
    temperature: float | None
    description: str
    notes: str
    variables: list[str]
    variable_mapping: VariableMapping
    constants: dict[str, str]
    pass_on: YesOrNo | None
    outcomes: Outcomes | None
    categories: list[Category]
    former_names: dict[str, str] = Field({}, description="Each name that a category has had, with its name now.")
    score_min: float | None
    score_max: float | None
    tolerance: float | None
    evaluation_settings: SettingsView
    updated_at: Moment
    updated_by: str

    def as_spec(self) -> JudgeSpec:
        """What the version asks, for a client that reads labels or conditions as the server would."""
        spec = apply_changes(None, self.model_dump(include=set(JudgeSpec.model_fields) - {"former_names"}))
        spec.former_names = self.former_names
        return spec


class TurnedAlert(Record):
    id: str
    name: str
    condition: str

    @property
    def notice(self) -> str:
        return f"the alert {self.name!r} ({self.condition}) now watches for the opposite answer"


class Projection(CostEstimate):
    """A day of continuous scoring, at the recent rate of traffic."""

    traces_per_day: int


class ScreenStatus(Record):
    status: Literal["learning", "screening", "paused"]
    detail: str
    checked: int = Field(description="How many traces both models have answered.")
    threshold: float | None = Field(description="The probability from which the screen decides.")
    decided_share: float = Field(description="The share of traces that it is expected to decide.")


class JudgeView(JudgeVersionView):
    id: str
    organization_id: str
    project_id: str
    created_at: Moment
    screen_status: ScreenStatus | None = None
    run_count: int
    total_cost_usd: float | None = Field(description="Null if the cost of any call is unknown.")
    alignment: float | None
    alignment_status: AlignmentStatus
    versions: list[JudgeVersionView] = Field([], description="The latest, oldest first. Lists leave them out.")
    projected_daily: Projection | None = Field(None, description="Given when a change turns continuous mode on.")
    turned_alerts: list[TurnedAlert] = Field(
        [], description="Given when a change to `pass_on` makes these alerts watch for the opposite answer."
    )


class DeletedJudge(Record):
    id: str
    organization_id: str
    project_id: str


class JudgePageQuery(Input):
    page: int | None = Field(None, ge=1, le=1_000_000)
    page_size: Limit | None = None


class VersionsQuery(Input):
    limit: Limit = 100
    cursor: Version | None = None


class ForceQuery(Input):
    force: bool = Field(False, description="Also delete the behaviors and alerts that depend on it.")


class RestoreRequest(Input):
    version: Version
