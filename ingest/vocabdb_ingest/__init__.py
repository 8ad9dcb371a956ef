"""Files in, records out. Nothing here knows of the database.

`__init__.pyi` lists the names on offer. Each loads on first use, since `--help` must not wait for Arrow or the Hub.
"""

from functools import cache
from typing import Any


@cache
def _loader() -> Any:
    import lazy_loader

    return lazy_loader.attach_stub(__name__, __file__)[0]


def __getattr__(name: str) -> Any:
    return _loader()(name)
