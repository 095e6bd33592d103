"""Models. All are public; only the operator can add one."""

from typing import Any, Literal

from judgestack_core.api.models import ModelView
from judgestack_core.domain.base import Input
from judgestack_core.errors import Invalid, NotFound
from judgestack_core.http.api import Routes
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import models

from .common import PROJECT, Paging

routes = Routes(f"{PROJECT}/models")
public = Routes("/api/v1/models")


class ModelFilter(Input):
    type: Literal["public", "custom"] = "public"
    name: str | None = None
    key: str | None = None
    companies: str | None = None


class PublicFilter(Paging, ModelFilter):
    query: str | None = None
    ids: str | None = None


def _view(model: ModelView) -> dict[str, Any]:
    description = f"The {model.id} tier: {model.resolves_to}" if model.tier else model.resolves_to
    return {
        "id": model.id,
        "key": model.id,
        "name": model.name,
        "description": description,
        "company": model.company,
        "context_length": model.context_tokens,
    }


def _matching(context: Context, wanted: ModelFilter, name: str | None) -> list[dict[str, Any]]:
    companies = wanted.companies and wanted.companies.casefold().split(",")
    listed = models.listing(context.stack.catalog, name or (wanted.key and wanted.key.rpartition("/")[2])).models
    return [
        _view(model)
        for model in listed
        if wanted.type == "public"
        and (wanted.key or "") in model.id
        and (not companies or (model.company or "").casefold() in companies)
    ]


@routes.add("GET", "", "read")
def list_models(context: Context, query: ModelFilter) -> dict[str, Any]:
    return {"models": _matching(context, query, query.name)}


@routes.add("GET", "/{model_id+}", "read")
def get_model(context: Context, model_id: str) -> dict[str, Any]:
    try:
        return _view(models.view(context.stack.catalog, model_id))
    except Invalid as error:
        raise NotFound(error.message, error.code) from None


@public.add("GET", "", "read")
def list_public_models(context: Context, query: PublicFilter) -> dict[str, Any]:
    listed = [
        each
        for each in _matching(context, query, query.name or query.query)
        if not query.ids or each["id"] in query.ids.split(",")
    ]
    page = query.cut(listed)
    return {"models": page, "count": len(page), "total_count": len(listed)}
