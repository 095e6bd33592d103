"""The base classes of every model, and the wording of their validation errors."""

import difflib
from functools import cache
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from judgestack_core.errors import Invalid

MAX_REPORTED_ERRORS = 5


class Record(BaseModel):
    """Something that Judgestack wrote. Schemas are built on first use, which shortens a cold start."""

    model_config = ConfigDict(defer_build=True, protected_namespaces=(), ser_json_inf_nan="strings")


class Input(Record):
    """Something that a person wrote, in which an unknown field is a mistake."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_names_and_fold_keywords(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known = field_names(cls)
            for name in data.keys() - known:
                close = difflib.get_close_matches(str(name), known, n=1)
                hint = f"did you mean '{close[0]}'?" if close else f"the fields are {', '.join(known)}"
                raise ValueError(f"unknown field {str(name)[:80]!r}; {hint}")
            keywords = _keyword_fields(cls)
            return data | {name: data[name].strip().lower() for name in keywords if isinstance(data.get(name), str)}
        return data


@cache
def field_names(model: type[BaseModel]) -> list[str]:
    """As they are written in a request."""
    return [field.alias or name for name, field in model.model_fields.items()]


@cache
def _keyword_fields(model: type[Input]) -> list[str]:
    return [
        name
        for name, field in model.model_fields.items()
        if Literal in map(get_origin, (field.annotation, *get_args(field.annotation)))
    ]


def validate[M: BaseModel](model: type[M], data: object) -> M:
    """Builds a model, or raises an error that names each bad field and its cause."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        causes = []
        for detail in error.errors(include_url=False, include_input=False)[:MAX_REPORTED_ERRORS]:
            place = ".".join(str(part)[:80] for part in detail["loc"])
            cause = "expected an object" if detail["type"] == "model_type" else detail["msg"]
            cause = cause.removeprefix("Value error, ")
            causes.append(f"{place}: {cause}" if place else cause)
        raise Invalid("; ".join(causes)) from None
