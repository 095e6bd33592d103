"""The kinds of field that many requests share, with their limits."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from judgestack_core.domain.judges import template


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Note = Annotated[str, StringConstraints(max_length=10_000)]
VariableName = Annotated[str, StringConstraints(pattern=f"^{template.NAME}$", max_length=200)]
Number = Annotated[float, Field(ge=-1e9, le=1e9), BeforeValidator(_refuse_booleans)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_refuse_booleans)]
