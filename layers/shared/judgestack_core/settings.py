"""The operator's settings. Each is read from the environment variable JUDGESTACK_<NAME>."""

from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from judgestack_core.domain.base import validate

BYTES_FOR_A_CALL = 32_000


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True)

    concurrency: int = Field(256, ge=1, description="The most model calls in flight in one process.")
    many_calls: bool = Field(False, description="Whether this process has many model calls in flight at once.")
    settle_seconds: int = Field(3, ge=0, le=900, description="The wait for stragglers after a root span ends.")
    idle_seconds: int = Field(900, ge=1, description="The wait before a trace that never ends is judged.")
    session_idle_seconds: int = Field(900, ge=1, description="The silence after which a session is judged.")
    retention_days: int = Field(0, ge=0, description="The age at which trace text expires; 0 keeps it.")
    public_url: str = Field("", description="The address that links in alerts lead to.")
    otlp_endpoint: str = Field("", pattern=r"^(https?://.+)?$", description="Where every verdict is pushed.")
    mail_from: str = ""
    allow_private_webhooks: bool = False

    @property
    def text_in_memory(self) -> int:
        """How many bytes of traces one judge's workers may hold, which grows with the calls that they may make."""
        return self.concurrency * BYTES_FOR_A_CALL

    @classmethod
    def from_environment(cls, environment: Mapping[str, str], **overrides: object) -> Self:
        found = {name: environment.get(f"JUDGESTACK_{name.upper()}") for name in cls.model_fields}
        return validate(cls, {name: value for name, value in found.items() if value} | overrides)
