"""Brings a workspace into line with a YAML file of judges, behaviors, datasets and alerts, matched by name."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from judgestack.client import Judgestack
from judgestack.errors import NotFoundError
from judgestack_core.api.alerts import AlertFields, AlertView
from judgestack_core.api.behaviors import BehaviorFields
from judgestack_core.api.datasets import NewDataset
from judgestack_core.api.judge_input import apply_changes
from judgestack_core.api.judges import JudgeFields, JudgeView
from judgestack_core.domain.base import Input, validate
from judgestack_core.errors import Invalid, JudgestackError
from judgestack_core.files.yaml_text import load_yaml

_MODELS: dict[str, type[Input]] = {
    "judge": JudgeFields,
    "dataset": NewDataset,
    "behavior": BehaviorFields,
    "alert": AlertFields,
}
_SECRET_FIELDS = ("webhook_url", "slack_webhook_url")


class Named(Protocol):
    id: str
    name: str


class Manifest(Input):
    dimensions: list[str] | None = None
    judges: list[dict[str, Any]] | None = None
    behaviors: list[dict[str, Any]] | None = None
    datasets: list[dict[str, Any]] | None = None
    alerts: list[dict[str, Any]] | None = None


class Applied(NamedTuple):
    kind: str
    name: str
    id: str
    action: str
    note: str = ""


def one_named[N: Named](kind: str, name_or_id: str, listed: Sequence[N]) -> N | None:
    found = [each for each in listed if name_or_id in (each.id, each.name)]
    if len(found) > 1:
        ids = ", ".join(each.id for each in found)
        raise Invalid(
            f"the {kind} name {name_or_id!r} is ambiguous: {len(found)} have it ({ids}); rename one", "ambiguous_name"
        )
    return found[0] if found else None


def require_named[N: Named](kind: str, name_or_id: str, listed: Sequence[N]) -> N:
    found = one_named(kind, name_or_id, listed)
    if found is None:
        raise NotFoundError(f"there is no {kind} with the id or name {name_or_id!r}", f"{kind}_not_found")
    return found


def apply(client: Judgestack, file: Path) -> Iterator[Applied]:
    """Everything that can be checked without the server is checked before anything is changed."""
    document = load_yaml(file)
    if not document:
        raise Invalid(f"{file} is empty; it should hold `judges:` and a list")
    manifest = validate(Manifest, {"judges": document} if isinstance(document, list) else document)
    existing: dict[str, Sequence[Any]] = {
        "judge": client.judges.list(),
        "dataset": client.datasets.list(),
        "behavior": client.behaviors.list(),
        "alert": client.alerts.list(),
    }
    wanted = {kind: getattr(manifest, f"{kind}s") or [] for kind in existing}
    ids = {(kind, each.name): each.id for kind, listed in existing.items() for each in listed}
    for kind, entries in wanted.items():
        _check(kind, entries, existing, wanted)
    if manifest.dimensions is not None:
        old, new = client.dimensions.get().keys, client.dimensions.set(manifest.dimensions).keys
        yield Applied("dimensions", ", ".join(new), "", "unchanged" if old == new else "updated")
    for kind, entries in wanted.items():
        for entry in entries:
            try:
                applied = _apply_one(client, kind, _resolved(entry, ids), one_named(kind, _name(entry), existing[kind]))
            except JudgestackError as error:
                raise Invalid(f"{kind} {_name(entry)!r}: {error.message}", error.code) from None
            ids[kind, applied.name] = applied.id
            yield applied


def _name(entry: dict[str, Any]) -> str:
    return str(entry.get("name") or "").strip()


def _check(
    kind: str,
    entries: list[dict[str, Any]],
    existing: dict[str, Sequence[Any]],
    wanted: dict[str, list[dict[str, Any]]],
) -> None:
    names = list(map(_name, entries))
    for position, (name, entry) in enumerate(zip(names, entries, strict=True), 1):
        try:
            if not name or names.count(name) > 1:
                raise Invalid("the file gives this name twice" if name else "it needs a name")
            one_named(kind, name, existing[kind])
            for other in ("judge", "dataset", "behavior"):
                if (
                    other in entry
                    and not one_named(other, str(entry[other]), existing[other])
                    and entry[other] not in map(_name, wanted[other])
                ):
                    raise Invalid(f"there is no {other} {entry[other]!r}, in the file or the workspace")
            fields = validate(
                _MODELS[kind],
                _resolved(entry, {}),
            )
            if isinstance(fields, JudgeFields):
                apply_changes(None, fields.changes())
        except JudgestackError as error:
            raise Invalid(f"{kind} {repr(name) if name else position}: {error.message}", error.code) from None


def _resolved(entry: dict[str, Any], ids: dict[tuple[str, str], str]) -> dict[str, Any]:
    """Names become ids, and `${NAME}` in a webhook's URL comes from the environment, so that git holds no secret."""

    def from_environment(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise Invalid(f"the environment variable {match[1]} is not set")
        return os.environ[match[1]]

    fields = {name: value for name, value in entry.items() if name not in ("judge", "dataset", "behavior")}
    settings = fields.get("evaluation_settings")
    if isinstance(settings, dict) and isinstance(settings.get("after"), dict):
        fields["evaluation_settings"] = settings | {"after": _resolved(settings["after"], ids)}
    fields |= {
        f"{kind}_id": ids.get((kind, str(entry[kind])), str(entry[kind])) for kind in entry.keys() - fields.keys()
    }
    return fields | {
        name: re.sub(r"\$\{(\w+)\}", from_environment, str(fields[name])) for name in _SECRET_FIELDS if fields.get(name)
    }


def _apply_one(client: Judgestack, kind: str, fields: dict[str, Any], old: Any) -> Applied:
    resource: Any = getattr(client, f"{kind}s")
    if old is None:
        new = resource.create(**fields)
    elif kind == "dataset":
        new = old
    else:
        new = resource.update(old.id, **(_whole_judge(fields) if kind == "judge" else fields))
    volatile = {
        "versions",
        "projected_daily",
        "turned_alerts",
        "run_count",
        "total_cost_usd",
        "screen_status",
        "alignment",
        "alignment_status",
        "status",
        "detail",
        "firing_for",
        "last_notified_at",
    }
    if old is None:
        return Applied(kind, new.name, new.id, "created", _note(new))
    is_same = new.model_dump(exclude=volatile) == old.model_dump(exclude=volatile)
    return Applied(kind, new.name, new.id, "unchanged" if is_same else "updated", _note(new))


def _note(saved: Named) -> str:
    if isinstance(saved, JudgeView):
        return "; ".join([f"version {saved.version}", *(alert.notice for alert in saved.turned_alerts)])
    if isinstance(saved, AlertView) and saved.webhook_secret:
        return f"webhook secret, shown once: {saved.webhook_secret}"
    return ""


def _whole_judge(fields: dict[str, Any]) -> dict[str, Any]:
    """The file says what a judge asks in full, so a line taken out of it goes back to its default.

    When it runs is left as it is, unless the file says, since behaviors and the dashboard also set that.
    """
    changes = validate(JudgeFields, fields).changes()
    whole = apply_changes(None, changes).model_dump(exclude={"version_label", "evaluation_settings", "former_names"})
    return whole | {name: fields[name] for name in ("version", "evaluation_settings") if name in fields}
