"""Decides whether a judge scores a trace, and what it sees. Live scoring, backfill and previews all ask here."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from judgestack_core.domain import limits
from judgestack_core.domain.evaluation import rules
from judgestack_core.domain.evaluation.evaluation import NOT_TRIGGERED, Breakdown, Skip
from judgestack_core.domain.evaluation.verdict import Answer
from judgestack_core.domain.identifiers import digest, unit_hash
from judgestack_core.domain.jsontext import as_text, is_blank
from judgestack_core.domain.judges import mappings, patterns, shortening
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.judges.template import Rendered, near_miss, render
from judgestack_core.domain.traces import gaps
from judgestack_core.domain.traces.span_views import SpanView
from judgestack_core.domain.traces.trace import Head, Trace, trace_in
from judgestack_core.errors import Invalid, TooLarge

CONTENT_DIGITS = 12
MAX_NAMES_COMPARED = 100
MAX_SHORTENED_BYTES = 2 * limits.MB
PROMPT_TOO_LARGE = "prompt_too_large"
_QUESTION_AND_ANSWER = ("user_message", "agent_response", "question", "answer")
_MAY_BE_NONE = ("documents", "error")

OWN_CALL = Skip("own_call", "the trace is one of Judgestack's own model calls")
NO_CONTENT = Skip(
    "no_content",
    "the trace holds no prompt or response. OpenTelemetry's GenAI instrumentations leave them out unless "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT is set (to true or span_only, depending on their version)",
)
EXTERNAL = Skip("external", "the judge is external, so its verdicts are sent to it and cannot be asked for")
AGENT_ERROR = Skip("agent_error", "the run ended in an error, with no answer")
TOO_LARGE = Skip("trace_too_large", "the trace or session is past the limit of 16 MB of text, so some of it is missing")
_GAPS: dict[gaps.Gap, str] = {
    "text_cut": "the exporter cut or dropped some of {}; raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
    "OTEL_ATTRIBUTE_COUNT_LIMIT, or your tracing library's own limit",
    "text_redacted": "some of {} was redacted before the trace was sent",
    "text_not_recorded": "the instrumentation did not record some of {}",
}


Found = Rendered | Answer | Skip
"""The prompt for a model, a verdict that needs none, or why there is neither."""


def in_scope(judge: Judge, head: Head) -> bool:
    return head.is_session == judge.judges_sessions


def is_offered(judge: Judge, head: Head) -> bool:
    """Whether the judge was continuous when the trace last changed."""
    return in_scope(judge, head) and judge.continuous_since is not None and judge.continuous_since <= head.updated_at


def match(spec: JudgeSpec, trace: Trace, sampling_rate: float, given: Mapping[str, Any]) -> Found:
    if condition := rules.unmet(spec, spec.evaluation_settings.filter, trace):
        return Skip("filtered", f"the trace does not meet the filter: {condition}"[:300])
    # Every judge hashes the same id, so a smaller sample lies inside a larger one.
    if sampling_rate < 1 and unit_hash(trace_in(trace.head.id)) >= sampling_rate:
        return Skip("sampled_out", f"the trace is outside the sample of {sampling_rate:.4g}")
    return prepare(spec, trace, given)


def breakdown_of(trace: Trace, found: Found) -> Breakdown | None:
    if trace.head.own_call or (isinstance(found, Skip) and found.code in ("filtered", NOT_TRIGGERED)):
        return None
    if trace.has_crashed:
        return "agent_error"
    return "blank_answer" if isinstance(found, Skip) and trace.has_blank_answer else None


def prepare(spec: JudgeSpec, trace: Trace, given: Mapping[str, Any]) -> Found:
    """The prompt for a trace that has been chosen, unless it lacks what the judge needs. `given` adds values."""
    if trace.head.own_call:
        return OWN_CALL
    if spec.source != "model":
        return _without_model(spec, trace)
    if skip := _unfit(spec, trace):
        return skip
    values = {**values_for(spec, trace), **given}
    if "error" in spec.references and trace.transcript.error:  # The judge is there for runs that may have no answer.
        values = {name: "none" for name in spec.references if name in ("agent_response", "output")} | values
    if skip := _gap_in(spec, trace, values):
        return skip
    missing = [name for name in spec.declared_variables if name not in values]
    if not spec.references and _awaits_answer(trace):
        missing.append("agent_response")
    if missing and spec.evaluation_settings.requires_vars:
        return Skip(f"missing_variable:{missing[0]}", f"the trace has no value for {', '.join(missing)}"[:300])
    return _render(spec, trace, values)


def prepare_with_inputs(
    spec: JudgeSpec, trace: Trace | None, inputs: Mapping[str, Any], given: Mapping[str, Any]
) -> Found:
    """The prompt for someone who asks by hand. A missing variable stays visible."""
    if spec.source != "model":
        typed = trace or Trace(Head.blank(""), {})
        return _without_model(spec, Trace(typed.head, typed.fields | dict(inputs), typed.spans) if inputs else typed)
    if trace and not inputs and (skip := _unfit(spec, trace)):
        return skip
    values = {**(values_for(spec, trace) if trace else spec.constants), **given, **inputs}
    from_trace = {name: value for name, value in values.items() if name not in inputs}
    return (trace and _gap_in(spec, trace, from_trace)) or _render(spec, trace, values)


def _without_model(spec: JudgeSpec, trace: Trace) -> Answer | Skip:
    """A rule also runs on a trace that crashed or is empty, but not on text that is not all there."""
    if spec.source == "external":
        return EXTERNAL
    if trace.is_partial:
        return TOO_LARGE
    read = {each.field: rules.value_for(spec, each, trace) for each in spec.rule}
    if trace.transcript.fault:
        raise trace.transcript.fault
    return _gap_in(spec, trace, read) or rules.apply(spec, trace)


def _unfit(spec: JudgeSpec, trace: Trace) -> Skip | None:
    if trace.transcript.fault:
        raise trace.transcript.fault
    if trace.is_partial:
        return TOO_LARGE
    if "error" in spec.references and trace.transcript.error:
        return None
    if trace.has_crashed:
        return AGENT_ERROR
    return None if trace.has_content else NO_CONTENT


def _gap_in(spec: JudgeSpec, trace: Trace, values: Mapping[str, Any]) -> Skip | None:
    for name, value in values.items():
        # The whole trace may have gaps that matter to no one, such as the input of a step inside it.
        read = trace.transcript.conversation if name == "trace_json" else value
        if name not in spec.constants and (gap := trace.gap_in(name, read)):
            return Skip(gap, _GAPS[gap].format(name[:100]))
        if name in _QUESTION_AND_ANSWER and gaps.is_only_media(value):
            return Skip("no_text", f"{name} is only an image, a recording or a file, and judges read text")
    return None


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


def content_digest(spec: JudgeSpec, found: Rendered | Answer, length: int = CONTENT_DIGITS) -> str:
    content = found.content if isinstance(found, Rendered) else f"{found.value!r} {found.reason}"
    return digest(spec.basis, content, length=length)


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
        # A judge can ask for these without requiring them, and is then told that there were none.
        return {
            name: "none" for name in _MAY_BE_NONE if name in wanted and name not in spec.declared_variables
        } | values
    if (trace.spans or trace.members) and not isinstance(trace, SpanView):
        return values | {"conversation": trace.transcript.conversation}
    return values | trace.content_fields | ({"metadata": trace.metadata} if trace.metadata else {})


def check_readable(spec: JudgeSpec) -> None:
    """Refuses a pattern or a JSONPath that cannot be read."""
    for place, conditions in (("rule", spec.rule), ("evaluation_settings.filter", spec.evaluation_settings.filter)):
        for number, each in enumerate(conditions):
            try:
                if each.op.endswith("matches"):
                    patterns.compiled(as_text(each.value))
            except Invalid as error:
                raise Invalid(f"{place}.{number}: {error}") from None
    for name, mapping in spec.variable_mapping.items():
        try:
            mappings.check(mapping if isinstance(mapping, str) else mapping.path)
        except Invalid as error:
            raise Invalid(f"variable_mapping.{name}: {error}") from None


def _render(spec: JudgeSpec, trace: Trace | None, values: Mapping[str, Any]) -> Rendered | Skip:
    said = [trace.transcript.user_message, trace.transcript.agent_response] if trace else []
    essentials = {text for text in (*said, *map(values.get, _QUESTION_AND_ANSWER)) if isinstance(text, str)}
    try:
        prompt = render(spec.prompt, values, spec.constants, trace.shown if trace else None)
    except TooLarge as error:
        may_shorten = trace and trace.head.size > limits.RENDERED_CHARACTERS and spec.evaluation_settings.shorten
        shorter = shortening.fit(spec, values, essentials, MAX_SHORTENED_BYTES) if may_shorten else None
        return shorter or Skip(PROMPT_TOO_LARGE, error.message)
    prompt.essentials = essentials
    prompt.is_shortened = any(gaps.CLIENT_CUT_MARK in each.json for each in prompt.shown.values())
    return prompt
