"""Looks for text that should be gone."""

import contextlib
import zlib


def holds(service, text):
    bodies = service.stored_bodies()
    for body in list(bodies):
        with contextlib.suppress(zlib.error):
            bodies.append(zlib.decompress(body))
    return any(text.encode() in body for body in bodies)
