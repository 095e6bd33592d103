"""Groups a stream of rows into requests of a safe size."""

from collections.abc import Iterable, Iterator

from judgestack_core.domain import jsontext
from judgestack_core.files.row import Row

BATCH_BYTES = 2_000_000


def batches(rows: Iterable[Row], max_rows: int) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        row_size = len(jsontext.dump(row.fields))
        if batch and (len(batch) == max_rows or size + row_size > BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += row_size
    if batch:
        yield batch
