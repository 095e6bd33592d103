"""Themes: the kinds of failure among a judge's verdicts."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from judgestack_core.api.behaviors import ExampleTrace
from judgestack_core.api.common import Interval, WhereInput, WhereText, where_as_text
from judgestack_core.domain.base import Input, Record


class ThemesRequest(Input):
    condition: str | None = Field(
        None, max_length=300, description="What counts as failing. For a binary judge, `passed == false` by default."
    )
    where: Annotated[WhereText, BeforeValidator(where_as_text, json_schema_input_type=WhereInput)] | None = None
    range: str = Field("30d", max_length=20)
    writer_model: str = Field("medium", max_length=300, description="The model that proposes the themes.")
    model: str | None = Field(None, max_length=300, description="The model that sorts. By default, the judge's.")


class Theme(Record):
    name: str
    description: str
    count: int
    share: float
    interval: Interval
    examples: list[ExampleTrace]


class Themes(Record):
    condition: str
    failures: int
    exact_count: bool = Field(description="False if `failures` was projected from a random part of the verdicts.")
    sampled: int = Field(description="How many failures were sorted. The shares are of these.")
    unsorted: int = Field(description="How many more the model gave no usable answer for.")
    themes: list[Theme] = Field(description="The largest first, and `other` last.")
    judge: dict[str, Any] = Field(description="The classification judge that sorted them.")
