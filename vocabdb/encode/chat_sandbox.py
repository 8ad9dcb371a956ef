"""The program that `chat` runs: a JSON request on stdin, the rendered text on stdout.

Fuel bounds the steps, but one step can double a string, so memory is bounded too.
Templates see only plain data.
"""

import json
import re
import sys
from typing import Any, NoReturn

import minijinja

FUEL = 200_000
MEMORY_BYTES = 512 << 20
OUTPUT_CHARACTERS = 100_000


def _raise_exception(message: str) -> NoReturn:
    raise ValueError(message)


def _tojson(value: Any, **options: Any) -> str:
    """As transformers defines it, with the options of `json.dumps`."""
    return json.dumps(value, **{"ensure_ascii": False, **options})


def main() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    request = json.load(sys.stdin)
    functions = {"raise_exception": _raise_exception, "strftime_now": lambda _format: "1 January 2000"}
    environment = minijinja.Environment(fuel=FUEL, trim_blocks=True, lstrip_blocks=True, globals=functions)
    environment.add_filter("tojson", _tojson)
    # transformers' own tag marks the assistant's words for training, and renders nothing.
    source = re.sub(r"(\{%-?\s*(?:end)?)generation(\s*-?%\})", r"\1with\2", request["template"])
    text = environment.render_str(source, **request["variables"])
    sys.stdout.buffer.write(text[:OUTPUT_CHARACTERS].encode())


if __name__ == "__main__":
    main()
