"""Stores the history that a trace repeats only once.

A large piece is cut into chunks at places that depend only on the text there, so repeated text gives the same chunks
wherever it stands. What is stored is the list of their digests, and those chunks that no earlier piece has.
"""

import hashlib
import zlib
from collections.abc import Container, Iterator
from typing import NamedTuple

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


def pack_piece(data: bytes, known: Container[bytes]) -> Packed:
    digests: dict[bytes, bytes] = {}
    order = bytearray()
    for chunk in _chunks(data):
        order += digests.get(chunk) or digests.setdefault(chunk, _digest(chunk))
    new = b"\0".join(chunk for chunk, digest in digests.items() if digest not in known)
    return Packed(b"%s%d\0%s%s" % (_PACKED, len(order), order, new), len(new))


def unpack_piece(stored: bytes, known: Chunks) -> bytes:
    """The piece's JSON. Pieces are read in their order, and each adds its chunks to `known`."""
    if not stored.startswith(_PACKED):
        return stored
    order = learn_chunks(stored, known)
    try:
        return b"".join([known[order[start : start + _DIGEST_BYTES]] for start in range(0, len(order), _DIGEST_BYTES)])
    except KeyError:
        raise ValueError("a chunk is missing") from None


def learn_chunks(stored: bytes, known: Chunks) -> bytes:
    """Adds a piece's own chunks to `known`, and returns the digests of all that make it up."""
    if not stored.startswith(_PACKED):
        return b""
    header, _, rest = stored.partition(b"\0")
    length = int(header[len(_PACKED) :])
    known.update((_digest(chunk), chunk) for chunk in rest[length:].split(b"\0"))
    return rest[:length]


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
