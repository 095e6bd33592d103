"""Traffic with metadata, and the counts that it must give."""

import time


def send(service, prefix, good=0, bad=0, *, days_ago=0, user_id=None, **metadata):
    when = {"timestamp": time.time() - days_ago * 86_400} if days_ago else {}
    return service.send(good, bad, prefix, metadata=metadata, **when, **{"user_id": user_id} if user_id else {})


def declare(service, *keys):
    service.client.dimensions.set(keys)
    service.drain()


def groups(service, judge, key, **options):
    """Seen and passed by value. Also holds the groups to the whole, and the whole to the tallies."""
    stats = service.stats(judge, group_by=key, **options)
    whole = service.stats(judge, **options)
    for name in ("seen", "scored", "failed", "pending"):
        assert sum(getattr(each, name) for each in stats.groups) == getattr(whole, name), name
    return {each.value: (each.seen, round((each.pass_rate or 0) * each.scored)) for each in stats.groups}
