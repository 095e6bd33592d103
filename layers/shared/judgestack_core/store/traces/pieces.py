"""Stores the history that a trace repeats only once.

A large piece is cut into chunks at places that depend only on the text there, so repeated text gives the same chunks
wherever it stands. What is stored is the list of their digests, and those chunks that no earlier piece has.
"""

import hashlib
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

MAX_INDEXED = 38_000
"""As many digests as fit in one item."""
_PACKED = b"+"
"""Starts a packed piece. A plain one is JSON, and starts with a brace."""
_DIGEST_BYTES = 10
_SLICE = 4_000_000
_LONG_TOKEN = 200
_TOKENS_PER_CHUNK = 32

Chunks = dict[bytes, bytes]
"""By their digests."""


class Packed(NamedTuple):
    data: bytes
    new_bytes: int
    known: bytes
    """The digests that later pieces may refer to, those used last first."""


def pack_piece(data: bytes, index: bytes) -> Packed:
    known = dict.fromkeys(_digests_in(index))
    digests: dict[bytes, bytes] = {}
    order = bytearray()
    for chunk in _chunks(data):
        order += digests.get(chunk) or digests.setdefault(chunk, _digest(chunk))
    new = b"\0".join(chunk for chunk, digest in digests.items() if digest not in known)
    index = b"".join(islice(dict.fromkeys(digests.values()) | known, MAX_INDEXED))
    return Packed(b"%s%d\0%s%s" % (_PACKED, len(order), order, new), len(new), index)


def unpack_piece(stored: bytes, known: Chunks) -> bytes:
    """The piece's JSON. Pieces are read in their order, and each adds its chunks to `known`."""
    if not stored.startswith(_PACKED):
        return stored
    header, _, rest = stored.partition(b"\0")
    length = int(header[len(_PACKED) :])
    known.update((_digest(chunk), chunk) for chunk in rest[length:].split(b"\0"))
    try:
        return b"".join([known[digest] for digest in _digests_in(rest[:length])])
    except KeyError:
        raise ValueError("a chunk is missing") from None


def _digests_in(data: bytes) -> Iterator[bytes]:
    return (data[start : start + _DIGEST_BYTES] for start in range(0, len(data), _DIGEST_BYTES))


def _digest(chunk: bytes) -> bytes:
    return hashlib.sha256(chunk).digest()[:_DIGEST_BYTES]


def _chunks(data: bytes) -> Iterator[bytes]:
    """A token ends with a key, a string or a line. A long one is a chunk, and short ones are grouped by checksum."""
    start = 0
    while start < len(data):
        boundary = data.find(b'",', start + _SLICE)
        end = len(data) if boundary < 0 else boundary + 2
        # JSON holds no zero byte.
        marked = data[start:end]
        for ending in (b'",', b'"}', b'":', b"\\n"):
            marked = marked.replace(ending, ending + b"\0")
        group: list[bytes] = []
        for token in marked.split(b"\0"):
            if len(token) >= _LONG_TOKEN and group:
                yield b"".join(group)
                group = []
            group.append(token)
            if len(token) >= _LONG_TOKEN or zlib.crc32(token) % _TOKENS_PER_CHUNK == 0:
                yield b"".join(group)
                group = []
        yield b"".join(group)
        start = end
