"""Declaring the keys to slice by, and suggesting some."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from judgestack_core.api.slices import DimensionKeys, Dimensions, Suggestion
from judgestack_core.domain import limits
from judgestack_core.domain.paging import Window
from judgestack_core.domain.traces.dimensions import ALSO_UNDER, BUILT_IN, as_value
from judgestack_core.domain.traces.identity import SESSION_KEYS, THREAD_KEYS, USER_KEYS
from judgestack_core.errors import Invalid
from judgestack_core.services.accounts.workspaces import refuse_during_import
from judgestack_core.services.context import Context
from judgestack_core.services.results import recount

SAMPLE = 200
MAX_SUGGESTIONS = 20
MAX_EXAMPLES = 3
_NEVER_SUGGESTED = {*BUILT_IN, *USER_KEYS, *SESSION_KEYS, *THREAD_KEYS}.union(*ALSO_UNDER.values())
_PLUMBING = ("telemetry.", "process.", "otel.", "langgraph_", "ls_", "gen_ai.usage.", "openinference.", "checkpoint_ns")


def keys(context: Context) -> list[str]:
    return context.store.dimensions.all_keys()


def view(context: Context) -> Dimensions:
    declared = context.store.dimensions.declaration()
    return Dimensions(
        keys=declared.keys,
        built_in=list(BUILT_IN),
        suggested=[each for each in _suggestions(context) if each.key not in declared.keys][:MAX_SUGGESTIONS],
        recounting=recount.progress(context),
        job_id=declared.recount_id,
    )


def declare(context: Context, request: DimensionKeys) -> Dimensions:
    refuse_during_import(context)
    written = (key.strip().removeprefix("metadata.") for key in request.keys)
    wanted = [key for key in dict.fromkeys(written) if key not in BUILT_IN]
    if len(wanted) > limits.DIMENSIONS:
        message = f"keys: {len(wanted)} are more than the limit of {limits.DIMENSIONS}, beside the built-in ones"
        raise Invalid(message, "too_many_dimensions")
    if not all(key and key.isprintable() for key in wanted):
        raise Invalid("keys: each must be the name of a metadata field, in printable characters")
    declared, unfinished = context.store.dimensions.declaration(), recount.progress(context)
    if set(wanted) != set(declared.keys) or (unfinished and unfinished.status in ("failed", "cancelled")):
        recount.start(context, wanted)
    return view(context)


def _suggestions(context: Context) -> list[Suggestion]:
    """The keys that tell the latest traces apart come first. One that differs in nearly every trace is an id."""
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for fields in context.store.traces.page(Window(SAMPLE), lambda trace: dict(_fields(trace.metadata))).items:
        for key, value in fields.items():
            values[key][value] += 1
    found = [
        Suggestion(
            key=key,
            traces=counts.total(),
            values=len(counts),
            examples=[value for value, _ in counts.most_common(MAX_EXAMPLES)],
        )
        for key, counts in values.items()
        if key not in _NEVER_SUGGESTED and not key.startswith(_PLUMBING)
    ]
    found = [each for each in found if each.traces < 10 or each.values <= 0.9 * each.traces]
    return sorted(found, key=lambda each: (each.values == 1, -each.traces, each.values, each.key))


def _fields(metadata: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in metadata.items():
        if isinstance(value, dict) and not prefix:
            yield from _fields(value, f"{key}.")
        elif isinstance(value, str | int) and len(key) < 100 and (text := as_value(value)):
            yield prefix + key, text
