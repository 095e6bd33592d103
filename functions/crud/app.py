"""The crud function: every `/v1` route that neither waits on a model nor takes traces in."""

from importlib.resources import files
from typing import Any

from judgestack_core import VERSION
from judgestack_core.api.common import Health
from judgestack_core.domain import jsontext
from judgestack_core.errors import JudgestackError, NotSupported
from judgestack_core.http.api import Api, Routes
from judgestack_core.http.request import Request

from . import access, alerts, alignment, behaviors, datasets, jobs, judges, slices, traces

_POLARITY_ONLY = (
    "sandboxes",
    "specs",
    "experiments",
    "paragon",
    "spans",
    "agents",
    "scoring",
    "prompts",
    "secrets",
    "score-rules",
)

routes = Routes()


@routes.add("GET", "/health", "public")
def health() -> Health:
    return Health(version=VERSION)


@routes.add("GET", "/openapi.json", "public")
def openapi_document() -> dict[str, Any]:
    return dict(jsontext.load(files(__package__).joinpath("openapi.json").read_bytes()))


class Crud(Api):
    def no_route(self, request: Request) -> JudgestackError:
        if request.path.startswith(tuple(f"/v1/{name}" for name in _POLARITY_ONLY)):
            return NotSupported(
                f"{request.path[:200]} is not supported: Judgestack serves Polarity's judging routes only"
            )
        return super().no_route(request)


handler = Crud(
    *(routes, judges.routes, traces.routes, alignment.routes, jobs.routes, slices.routes),
    *(behaviors.routes, alerts.routes, datasets.routes, access.routes),
)
