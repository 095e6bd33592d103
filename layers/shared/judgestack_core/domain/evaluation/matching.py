"""Decides whether a judge scores a trace, and what it sees. Live scoring, backfill and previews all ask here."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from judgestack_core.domain.evaluation.evaluation import Skip
from judgestack_core.domain.identifiers import digest, unit_hash
from judgestack_core.domain.jsontext import is_blank
from judgestack_core.domain.judges import mappings
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.judges.template import Rendered, near_miss, render
from judgestack_core.domain.traces.trace import Head, Trace
from judgestack_core.errors import Invalid, TooLarge

MAX_NAMES_COMPARED = 100
PROMPT_TOO_LARGE = "prompt_too_large"

OWN_CALL = Skip("own_call", "the trace is one of Judgestack's own model calls")
NO_CONTENT = Skip(
    "no_content",
    "the trace holds no prompt or response. OpenTelemetry's GenAI instrumentations leave them out unless "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT is set (to true or span_only, depending on their version)",
)


def in_scope(judge: Judge, head: Head) -> bool:
    return head.is_session == judge.judges_sessions


def is_offered(judge: Judge, head: Head) -> bool:
    """Whether the judge was continuous when the trace last changed."""
    return in_scope(judge, head) and judge.continuous_since is not None and judge.continuous_since <= head.updated_at


def match(spec: JudgeSpec, trace: Trace, sampling_rate: float) -> Rendered | Skip:
    for condition in spec.evaluation_settings.filter:
        if not condition.holds(trace.metadata, trace.span_names):
            return Skip("filtered", f"the trace does not meet the filter: {condition}"[:300])
    # Every judge hashes the same id, so a smaller sample lies inside a larger one.
    if sampling_rate < 1 and unit_hash(trace.head.id) >= sampling_rate:
        return Skip("sampled_out", f"the trace is outside the sample of {sampling_rate:.4g}")
    return prepare(spec, trace)


def prepare(spec: JudgeSpec, trace: Trace) -> Rendered | Skip:
    """The prompt for a trace that has been chosen, unless it lacks what the judge needs."""
    if trace.head.own_call:
        return OWN_CALL
    if not trace.has_content:
        return NO_CONTENT
    values = values_for(spec, trace)
    missing = [name for name in spec.declared_variables if name not in values]
    if not spec.references and _awaits_answer(trace):
        missing.append("agent_response")
    if missing and spec.evaluation_settings.requires_vars:
        return Skip(f"missing_variable:{missing[0]}", f"the trace has no value for {', '.join(missing)}"[:300])
    return _render(spec, values)


def prepare_with_inputs(spec: JudgeSpec, trace: Trace | None, inputs: Mapping[str, Any]) -> Rendered | Skip:
    """The prompt for someone who asks by hand. A missing variable stays visible."""
    if trace and not inputs and not trace.has_content:
        return NO_CONTENT
    return _render(spec, {**(values_for(spec, trace) if trace else spec.constants), **inputs})


def mistake_in(spec: JudgeSpec, prompt: Rendered, inputs: Mapping[str, Any]) -> Skip | None:
    """Finds a prompt whose placeholders would be judged in place of what the caller meant to send."""
    unused = [name for name in islice(inputs, MAX_NAMES_COMPARED) if name not in spec.references]
    # A trace may fill the reference, and then the caller's own value would be dropped without a word.
    for reference in [name for name in spec.references if name not in inputs][:MAX_NAMES_COMPARED]:
        if slip := near_miss(reference, unused):
            message = f"inputs: the prompt does not use {slip!r}, and no input fills {{{{{reference}}}}}"
            return Skip("misspelled_input", f"{message}; did you mean {reference!r}?")
    # A constant is part of the prompt, so it gives the judge nothing to judge.
    variables = [name for name in spec.references if name not in spec.constants]
    if variables and set(variables) == set(prompt.unresolved) and inputs.keys().isdisjoint(spec.references):
        given = f"; the inputs have {', '.join(name[:80] for name in unused[:10])}" if unused else ""
        missing = ", ".join(variables[:10])
        return Skip("nothing_to_judge", f"nothing fills any of the prompt's references ({missing}){given}")
    return None


def _awaits_answer(trace: Trace) -> bool:
    told = trace.transcript
    only_asks = trace.content_fields.keys() <= {"input", "messages", "user_message"}
    return only_asks and all(turn.role in ("system", "user") for turn in told.turns)


def content_digest(spec: JudgeSpec, prompt: Rendered) -> str:
    return digest(spec.basis, prompt.content, length=12)


def values_for(spec: JudgeSpec, trace: Trace) -> dict[str, Any]:
    """The judge's variables that the trace has. For a prompt with no references, the trace itself too."""
    values: dict[str, Any] = dict(spec.constants)
    wanted = (
        [*spec.references, *spec.declared_variables]
        if spec.references
        else [*spec.declared_variables, *spec.variable_mapping]
    )
    for name in wanted:
        if name not in values:
            mapping = spec.variable_mapping.get(name)
            value = trace.variable(name) if mapping is None else mappings.select(mapping, trace.document)
            if not is_blank(value):
                values[name] = value
    if spec.references:
        return values
    if trace.spans or trace.members:
        return values | {"conversation": trace.transcript.conversation}
    return values | trace.content_fields | ({"metadata": trace.metadata} if trace.metadata else {})


def check_mapping(spec: JudgeSpec) -> None:
    for name, mapping in spec.variable_mapping.items():
        try:
            mappings.compiled(mapping if isinstance(mapping, str) else mapping.path)
        except Invalid as error:
            raise Invalid(f"variable_mapping.{name}: {error}") from None


def _render(spec: JudgeSpec, values: Mapping[str, Any]) -> Rendered | Skip:
    try:
        return render(spec.prompt, values)
    except TooLarge as error:
        return Skip(PROMPT_TOO_LARGE, error.message)
