"""Rerun the figures in docs/benchmarks.md: `python -m tests.benchmarks [GROUP...]`, with VOCABDB_CORPUS set."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

import duckdb

from tests.benchmarks import data, measures, night, scale, speed
from vocabdb.process.pool import usable_cores

GROUPS = {
    "speed": speed.figures,
    "every-model": speed.every_model_figures,
    "explorer": speed.explorer_figures,
    "data": data.figures,
    "data-memory": data.memory_figures,
    "measures": measures.figures,
    "night": night.figures,
    "scale": scale.figures,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the generated stores here, to reuse them")
    arguments = parser.parse_args()
    if set(arguments.groups) - set(GROUPS) or not os.environ.get("VOCABDB_CORPUS"):
        parser.error(f"set VOCABDB_CORPUS, and name groups among {', '.join(GROUPS)}")
    # An installed package is compiled, as every baseline is. With this variable set, a checkout never would be.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(
        f"{usable_cores()} cores, {platform.machine()}, Python {platform.python_version()}, DuckDB {duckdb.__version__}"
    )
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.groups or GROUPS:
            scratch = (arguments.keep or Path(temporary)) / name
            scratch.mkdir(parents=True, exist_ok=True)
            print(f"\n### {name.capitalize()}\n\n| Figure | Measured | Target | Raw |\n|---|---|---|---|")
            for figure in GROUPS[name](scratch, Path(os.environ["VOCABDB_CORPUS"]).resolve()):
                print(figure, flush=True)


main()
