"""Tells a category that was renamed from one that was replaced, so that labels and history can follow it."""

from judgestack_core.domain.judges.judge import Category, JudgeSpec
from judgestack_core.domain.judges.verdict_types import fold
from judgestack_core.errors import Invalid


def former_names(before: JudgeSpec, after: JudgeSpec) -> dict[str, str]:
    old_names, new_names = ({fold(each.name): each.name for each in spec.categories} for spec in (before, after))
    gone = [each for each in before.categories if fold(each.name) not in new_names]
    added = [each for each in after.categories if fold(each.name) not in old_names]
    renamed = {}
    for new in added:
        if old := _earlier_self(new, gone, before, after):
            renamed[old.name] = new.name
            gone.remove(old)
        elif fold(holder := str(before.verdict_type.current(new.name))) in new_names.keys() - {fold(new.name)}:
            raise Invalid(
                f"categories: {new.name!r} was renamed to {holder!r}, which has its history; use another name"
            )
    chained = {name: renamed.get(latest, latest) for name, latest in before.former_names.items()} | renamed
    return {
        name: new_names[fold(latest)]
        for name, latest in chained.items()
        if fold(latest) in new_names and fold(name) not in new_names
    }


def _earlier_self(new: Category, gone: list[Category], before: JudgeSpec, after: JudgeSpec) -> Category | None:
    """One that once had this name, or else has this description. Without descriptions, one in the same place."""
    for old in gone:
        if before.verdict_type.current(new.name) == old.name:
            return old
    alike = [old for old in gone if old.description == new.description]
    if new.description and len(alike) == 1:
        return alike[0]
    place = after.categories.index(new)
    in_place = before.categories[place] if place < len(before.categories) else None
    return in_place if in_place in alike else None
