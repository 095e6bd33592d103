"""Judges, their verdicts and their statistics."""

from judgestack_core.api.common import Paged, PageQuery
from judgestack_core.api.gallery import GalleryEntry, InstallRequest
from judgestack_core.api.judges import (
    ForceQuery,
    JudgeFields,
    JudgePageQuery,
    JudgeVersionView,
    JudgeView,
    RestoreRequest,
    VersionsQuery,
)
from judgestack_core.api.models import ModelList, ModelQuery
from judgestack_core.api.stats import Relation, RelationQuery, Spend, SpendQuery, Stats, StatsQuery
from judgestack_core.api.verdicts import ExportQuery, Verdict, VerdictFeed, VerdictQuery
from judgestack_core.files import exports
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply, cursor_header
from judgestack_core.services.context import Context
from judgestack_core.services.deletion import judges
from judgestack_core.services.evaluation import models, previews
from judgestack_core.services.judges import gallery, manage
from judgestack_core.services.judges.lookup import page_of_judges, require_judge
from judgestack_core.services.judges.views import judge_view, judge_views, page_of_versions
from judgestack_core.services.results import dimensions, feed, relations, spend, stats, verdicts

routes = Routes("/v1")


@routes.add("POST", "/judges", "write", 201)
def create_judge(context: Context, request: Request, body: JudgeFields) -> JudgeView:
    return previews.view_of_new(context, manage.create(context, body.changes(), request.retry))


@routes.add("GET", "/judges", "read")
def list_judges(context: Context, query: JudgePageQuery) -> Reply[list[JudgeView]]:
    """Oldest first. X-Total-Count has the total."""
    listed, total = page_of_judges(context, query.page, query.page_size)
    return Reply(judge_views(context, listed), headers={"x-total-count": str(total)})


@routes.add("GET", "/judges/{judge_id}", "read")
def get_judge(context: Context, judge_id: str) -> JudgeView:
    return judge_view(context, require_judge(context, judge_id))


@routes.add("PUT PATCH", "/judges/{judge_id}", "write")
def update_judge(context: Context, judge_id: str, body: JudgeFields) -> JudgeView:
    """Changes only the fields sent, and makes a new version if anything changed."""
    return previews.view_of_change(context, manage.update(context, judge_id, body.changes()))


@routes.add("DELETE", "/judges/{judge_id}", "write", 204)
def delete_judge(context: Context, judge_id: str, query: ForceQuery) -> None:
    judges.delete_judge(context, judge_id, force=query.force)


@routes.add("GET", "/judges/{judge_id}/versions", "read")
def list_versions(context: Context, judge_id: str, query: VersionsQuery) -> Paged[JudgeVersionView]:
    """Newest first."""
    return page_of_versions(context, judge_id, query.limit, query.cursor)


@routes.add("POST", "/judges/{judge_id}/restore", "write")
def restore_version(context: Context, judge_id: str, body: RestoreRequest) -> JudgeView:
    """Makes a new version that asks what an old one asked."""
    return previews.view_of_change(context, manage.restore(context, judge_id, body.version))


@routes.add("GET", "/judges/{judge_id}/verdicts", "read")
def list_verdicts(context: Context, judge_id: str, query: VerdictQuery) -> Paged[Verdict]:
    return verdicts.page(context, judge_id, query)


@routes.add("GET", "/judges/{judge_id}/verdicts/export", "read")
def export_verdicts(context: Context, judge_id: str, query: ExportQuery) -> Reply[str]:
    """One page of a file. X-Next-Cursor leads to the next, and only the first has the CSV header."""
    page = verdicts.page(context, judge_id, query)
    text = exports.of_verdicts(page.items, query.format, dimensions.keys(context), header=not query.cursor)
    return Reply(text, headers=cursor_header(page.next_cursor), media_type=exports.MEDIA_TYPES[query.format])


@routes.add("GET", "/spend", "read")
def get_spend(context: Context, query: SpendQuery) -> Spend:
    return spend.of_workspace(context, query)


@routes.add("GET", "/verdicts", "read")
def verdict_feed(context: Context, query: PageQuery) -> VerdictFeed:
    """Every judge's verdicts in the order that they were made. A reader that keeps the cursor gets each once."""
    return feed.page(context, query)


@routes.add("GET", "/judges/{judge_id}/relation", "read")
def judge_relation(context: Context, judge_id: str, query: RelationQuery) -> Relation:
    """What another judge says of the traces to which this one gave each of its answers."""
    return relations.between(context, judge_id, query)


@routes.add("GET", "/verdicts/{verdict_id}", "read")
def get_verdict(context: Context, verdict_id: str) -> Verdict:
    return verdicts.get(context, verdict_id)


@routes.add("DELETE", "/verdicts/{verdict_id}", "write", 204)
def delete_verdict(context: Context, verdict_id: str) -> None:
    """For a verdict on typed inputs. Any other is deleted with its trace."""
    verdicts.delete(context, verdict_id)


@routes.add("GET", "/judges/{judge_id}/stats", "read")
def judge_stats(context: Context, judge_id: str, query: StatsQuery) -> Stats:
    """Live and backfilled traces, by the time of the trace. On-demand verdicts are left out."""
    return stats.for_judge(context, judge_id, query)


@routes.add("GET", "/models", "read")
def list_models(context: Context, query: ModelQuery) -> ModelList:
    return models.listing(context.stack.catalog, query.name)


@routes.add("GET", "/gallery", "read")
def list_gallery() -> list[GalleryEntry]:
    return gallery.entries()


@routes.add("POST", "/gallery/{entry_id}/install", "write", 201)
def install_from_gallery(context: Context, request: Request, entry_id: str, body: InstallRequest) -> JudgeView:
    return previews.view_of_new(context, gallery.install(context, entry_id, body, request.retry))
