"""Importing a great deal of code."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Keeps the garbage collector off the objects that an import makes, which never die.

    Otherwise every full collection walks them all: during the import, for every few samples read, and
    several times as pytest exits. Together that is seconds.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_on:
            gc.enable()
