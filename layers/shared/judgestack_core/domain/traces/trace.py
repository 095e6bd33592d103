"""A trace as it arrives, in pieces, and as judges see it once the pieces are put together."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from judgestack_core.domain import jsontext
from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.judges.filters import look_up
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.domain.times import iso
from judgestack_core.domain.traces import columns, documents, gaps, transcript
from judgestack_core.domain.traces.conventions.reader import CONTENT_PREFIXES
from judgestack_core.domain.traces.identity import SESSION_KEYS, THREAD_KEYS, USER_KEYS, find_id, own_metadata
from judgestack_core.domain.traces.message import without_thinking
from judgestack_core.domain.traces.outline import Outline
from judgestack_core.domain.traces.span import Event, Span, Step
from judgestack_core.domain.traces.transcript import Transcript

SESSION_PREFIX = "session:"
SPAN_MARK = "?span="
BUILT_IN_VARIABLES = (
    *("user_message", "agent_response", "system_prompt", "conversation", "tool_calls", "documents"),
    *("error", "trace_json", "input", "output"),
)
_DESCRIPTIVE_FIELDS = frozenset({"metadata", "name", "tags", "trace_id", *USER_KEYS, *SESSION_KEYS})

Source = Literal["json", "otlp", "polarity", "upload", "session"]


def span_subject(trace_id: str, span_id: str | None) -> str:
    """A span is named wherever a trace can be, as `TRACE?span=SPAN`. A trace's own id has no question mark."""
    return f"{trace_id}{SPAN_MARK}{span_id}" if span_id else trace_id


def trace_in(subject_id: str) -> str:
    return subject_id.partition(SPAN_MARK)[0]


def span_in(subject_id: str) -> str | None:
    return subject_id.partition(SPAN_MARK)[2] or None


def user_key(user_id: str) -> str:
    """What stands for an end user wherever their id must not outlive their traces."""
    return digest(user_id)


def session_key(session_id: str) -> str:
    """Stands for whoever speaks in a session without giving a user id."""
    return digest(SESSION_PREFIX, session_id)


class Piece(Record):
    """What one delivery says about one trace."""

    fields: dict[str, Any] = Field(default_factory=dict)
    spans: list[Span] | None = None
    events: list[Event] | None = None
    members: list[tuple[str, int]] | None = None
    """For a session: its traces, each with a revision."""
    timestamp: float | None = Field(None, allow_inf_nan=False)
    ends: bool = False
    """Whether this piece says that the trace has ended."""
    refused: bool | None = None
    """It stands for a piece that was too large to keep."""

    @cached_property
    def user_id(self) -> str | None:
        return find_id(self._places(), USER_KEYS)

    @cached_property
    def session_id(self) -> str | None:
        found = find_id(self._places(), SESSION_KEYS)
        return found or find_id((own_metadata(span.attributes) for span in self.spans or ()), THREAD_KEYS)

    def _places(self) -> Iterator[Any]:
        yield from (self.fields, self.fields.get("metadata"))
        yield from (span.attributes for span in self.spans or ())
        yield from (event.attributes for event in self.events or ())
        yield from (own_metadata(span.attributes) for span in self.spans or ())


@dataclass(slots=True)
class Arrival:
    trace_id: str
    source: Source
    piece: Piece
    filename: str | None = None
    weight: int = 0
    """The size of what the piece refers to, which is read with it."""


class Head(Record):
    """What is known of a trace without reading its text."""

    id: str
    source: Source
    timestamp: float
    received_at: float
    updated_at: float
    revision: int = 1
    """How many different pieces have arrived."""
    size: int = 0
    repeated: int | None = None
    """How much of its size is history that was there already."""
    ended: bool = False
    own_call: bool | None = None
    user_id: str | None = None
    session_id: str | None = None
    filename: str | None = None
    removed: Literal["deleted", "expired"] | None = None
    user_key: str | None = None
    """Whose it is, where `user_id` does not say: on a tombstone, or on a turn whose named neighbour has gone."""

    @classmethod
    def blank(cls, trace_id: str) -> Head:
        """For a trace of which only the id is known."""
        return cls(id=trace_id, source="json", timestamp=0, received_at=0, updated_at=0)

    @property
    def is_session(self) -> bool:
        return self.source == "session"

    @property
    def owner_key(self) -> str | None:
        return user_key(self.user_id) if self.user_id else self.user_key

    def began_by(self, moment: float) -> bool:
        return min(self.timestamp, self.received_at, self.updated_at) <= moment


@dataclass
class Trace:
    head: Head
    fields: dict[str, Any]
    spans: list[Span] = field(default_factory=list)
    members: list[Trace] = field(default_factory=list)
    is_partial: bool = False
    """Some of it was too large to keep."""

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.spans)

    @cached_property
    def transcript(self) -> Transcript:
        """A trace can have any shape. One that breaks a reader must not break the list or the batch that it is in."""
        try:
            return self._read_transcript()
        except Exception as error:
            return Transcript(fault=error)

    def _read_transcript(self) -> Transcript:
        return transcript.of_trace(self.fields, self.outline)

    @property
    def has_crashed(self) -> bool:
        return self.transcript.error is not None and self.transcript.agent_response is None

    @property
    def has_blank_answer(self) -> bool:
        """It has a place for the answer, with nothing in it. A trace with no such place may be no agent's run."""
        answers = (self.fields.get(name) for name in columns.ANSWER)
        is_blank = any(isinstance(each, str) and not each.strip() for each in answers)
        return is_blank and self.transcript.agent_response is None

    @property
    def seems_finished(self) -> bool:
        """For a trace whose root has not come: whether all that has hangs from one span, and ends with an answer."""
        if self.transcript.agent_response is None:
            return False
        tops = self.outline.tops
        is_inside_a_graph = any("langgraph_node" in own_metadata(span.attributes) for span in tops)
        return len({span.parent_id for span in tops}) == 1 and not is_inside_a_graph

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return self._read_metadata()

    def _read_metadata(self) -> dict[str, Any]:
        """The user's own metadata from any span, and all attributes of those that wrap the run. The outermost wins."""
        merged: dict[str, Any] = {}
        for member in self.members:
            merged |= member.metadata
        if self.spans:
            roots = [span for span in self.spans if span.is_root]
            wrappers = {span.id for span in roots if self.head.source == "otlp" or not self.outline.is_work(span)}
            wrappers |= {span.id for span in self.outline.wrappers if not self.outline.is_work(span)}
            for span in reversed(self.outline.outermost_first):
                merged |= _described(span) if span.id in wrappers else {}
                merged |= own_metadata(span.attributes)
        own = self.fields.get("metadata")
        return merged | own if isinstance(own, dict) else merged

    @cached_property
    def span_names(self) -> list[str]:
        names = [span.name for span in self.spans] + [name for member in self.members for name in member.span_names]
        return [*names, self.fields["name"]] if isinstance(self.fields.get("name"), str) else names

    @property
    def content_fields(self) -> dict[str, Any]:
        """The top-level fields that hold what was said or done, rather than describe the trace."""
        return {
            name: value
            for name, value in self.fields.items()
            if name not in _DESCRIPTIVE_FIELDS and not jsontext.is_blank(value) and value not in ([], {})
        }

    @cached_property
    def has_content(self) -> bool:
        return bool(self.content_fields) or self.transcript.has_content

    @cached_property
    def document(self) -> dict[str, Any]:
        """The whole trace as JSON. JSONPath mappings read this."""
        document = {"id": self.head.id, **self.fields, "metadata": self.metadata}
        if self.spans or self.members:
            document = {"input": self.transcript.input, "output": self.transcript.output} | document
        if self.spans:
            document["spans"] = [_as_json(span, self.outline.steps.get(span.id)) for span in self.outline.spans]
        if self.members:
            document["traces"] = [member.document for member in self.members]
        return document

    @cached_property
    def _as_json(self) -> str:
        return jsontext.as_text(self.document)

    @cached_property
    def shown(self) -> dict[str, Any]:
        """Its variables as a model is shown them, which all of its judges share."""
        return {}

    @cached_property
    def prompts(self) -> dict[tuple[str, int], tuple[Rendered, str]]:
        """By judge and version, the prompts that have been rendered from it and not yet used, with their digests."""
        return {}

    @cached_property
    def _gaps(self) -> dict[str, tuple[Any, gaps.Gap | None]]:
        return {}

    def gap_in(self, name: str, value: Any) -> gaps.Gap | None:
        """The first gap in a variable's value, which is searched once for all of the trace's judges."""
        if name not in self._gaps or self._gaps[name][0] is not value:
            self._gaps[name] = value, gaps.gap_within(value)
        return self._gaps[name][1]

    def variable(self, name: str) -> Any:
        """A top-level field, a built-in variable or a metadata field, in that order. None if it is missing or blank."""
        value = self.fields.get(name)
        if name == "error" and not value:
            value = None
        if name in BUILT_IN_VARIABLES and (
            jsontext.is_blank(value) or (name == "agent_response" and type(value) is list)
        ):
            value = self._as_json if name == "trace_json" else getattr(self.transcript, name)
        if name in ("agent_response", "output") and isinstance(value, str):
            value = without_thinking(value)
        if jsontext.is_blank(value):
            value = look_up(self.metadata, name)
        if jsontext.is_blank(value) and name not in self.fields:
            value = look_up({**self.fields, "id": self.head.id, "metadata": self.metadata}, name)
        return None if jsontext.is_blank(value) else value


def _described(span: Span) -> dict[str, Any]:
    return {key: value for key, value in span.attributes.items() if not key.startswith(CONTENT_PREFIXES)}


def _as_json(span: Span, step: Step | None) -> dict[str, Any]:
    step = step or Step("other")
    return {
        "id": span.id,
        "parent_id": span.parent_id,
        "name": span.name,
        "start": iso(span.start),
        "end": span.end and iso(span.end),
        "kind": step.kind,
        "input": jsontext.unwrap(step.input),
        "output": jsontext.unwrap(step.output) if step.documents is None else documents.read(step.documents),
        "error": span.error,
        "attributes": _described(span),
    }


def assemble(head: Head, pieces: Iterable[Piece]) -> Trace:
    """Joins pieces in their order of arrival. A later field replaces an earlier one, and metadata is merged."""
    fields: dict[str, Any] = {}
    spans: dict[str, Span] = {}
    events: list[Event] = []
    is_partial = False
    for piece in pieces:
        is_partial |= bool(piece.refused)
        earlier, later = fields.get("metadata"), piece.fields.get("metadata")
        fields |= {name: value for name, value in piece.fields.items() if value is not None or name not in fields}
        if isinstance(earlier, dict) and isinstance(later, dict):
            fields["metadata"] = earlier | later
        for span in piece.spans or ():
            if span.id not in spans or span.end is not None or spans[span.id].end is None:
                spans[span.id] = span
        events += piece.events or ()
    _attach(events, spans)
    return Trace(
        head, fields, sorted(spans.values(), key=lambda span: (span.start, span.end or 0)), is_partial=is_partial
    )


def _attach(events: list[Event], spans: dict[str, Span]) -> None:
    """Gives each log record to its span, once, however the records were batched."""
    unique = {jsontext.dump(event): event for event in events}
    for event in sorted(unique.values(), key=lambda event: event.time):
        span = spans.setdefault(event.span_id, Span(id=event.span_id, name="", start=event.time, parent_id="unknown"))
        span.events = [*(span.events or ()), event]
