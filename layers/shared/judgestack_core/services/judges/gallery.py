"""Ready judges that work on the built-in variables."""

from judgestack_core.api.gallery import GalleryEntry, InstallRequest
from judgestack_core.domain.judges import gallery
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.errors import NotFound
from judgestack_core.services.context import Context
from judgestack_core.services.idempotency import Retry
from judgestack_core.services.judges import manage


def entries() -> list[GalleryEntry]:
    return [
        GalleryEntry.model_validate({"id": name, "judge": judge, "examples": gallery.examples_of(name)})
        for name, judge in gallery.judges().items()
    ]


def require(entry_id: str) -> GalleryEntry:
    listed = {entry.id: entry for entry in entries()}
    if entry_id not in listed:
        raise NotFound(f"the gallery has no {entry_id[:80]!r}; it has {', '.join(listed)}", "gallery_entry_not_found")
    return listed[entry_id]


def install(context: Context, entry_id: str, request: InstallRequest, retry: Retry | None = None) -> Judge:
    fields = require(entry_id).judge
    settings = fields.get("evaluation_settings", {}) | {"mode": "continuous" if request.continuous else "on_demand"}
    return manage.create(context, fields | {"model": request.model, "evaluation_settings": settings}, retry)
