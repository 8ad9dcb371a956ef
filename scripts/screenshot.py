"""Draw docs/pictures from the demo, which needs the network: `python scripts/screenshot.py [FOLDER]`."""

import asyncio
import contextlib
import json
import random
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from textual.pilot import Pilot

import vocabdb
from vocabdb_tui.app import Explorer

DEFAULT_FOLDER = Path(__file__).parents[1] / "docs" / "pictures"
WIDTH = 124
REAL_WIDTH = 118  # just too narrow for the preview, so that the list of models has room
_CALM_ROUNDS = 4
_NAMED_KEYS = ("enter", "escape", "space", "tab", "ctrl+f", "ctrl+j", "ctrl+r")  # any other step is typed


def marks(*models: str) -> list[str]:
    return [key for model in models for key in ("/", model, "enter", "space", "escape")]


_FINDINGS = ["/", "no-spaces", "enter", "enter", "5"]
_QUERY = [":", "from findings", "ctrl+j", " where model = 'ex"]
# Each picture's height, and the keys that lead to it: among the demo's real models, or among the examples alone.
REAL_PICTURES = {
    "models": (22, ["j"] * 3),
    "find": (22, ["ctrl+f", "think"]),
    "releases": (18, ["R", "j", "j", "j"]),
    "diff": (36, ["R", "j", "j", "j", "enter"]),
    "normalizer": (14, ["j", "enter", "4", "e", "Héllo, Wörld! Ça va?", "enter", "/", "é", "enter"]),
}
PICTURES = {
    "finding": (24, _FINDINGS),
    "repair": (24, [*_FINDINGS, "f", "enter"]),
    "playground": (36, [*marks("/base", "byte-level", "no-spaces"), "p", "the reader writes 2024", "tab", "n"]),
    "chat": (20, [*marks("/base", "no-spaces"), "p", "ctrl+r"]),
    "families": (12, ["/", "added-words", "enter", "t", "enter", "G"]),
    "cost": (19, [*marks("/base", "byte-level", "dropped"), "$"]),
    "audit": (28, ["/", "/base", "enter", "A", "train.jsonl", "tab", "tab", "128", "enter", "j"]),
    "sql": (24, _QUERY),
}


def write_data_set(path: Path) -> None:
    chance = random.Random(0)
    texts = (["the reader writes " * round(chance.lognormvariate(1.3, 0.8) + 1) for _ in "qa"] for _ in range(500))
    rows = ({"instruction": question, "output": answer} for question, answer in texts)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


async def settle(pilot: Pilot[None]) -> None:
    calm = 0
    while calm < _CALM_ROUNDS:
        await pilot.pause(0.005)
        calm = 0 if any(job.name != "poll" and not job.is_finished for job in pilot.app.workers) else calm + 1


async def picture_of(app: Explorer, size: tuple[int, int], keys: Sequence[str]) -> str:
    async with app.run_test(size=size) as pilot:
        await settle(pilot)
        for step in keys:
            await pilot.press(*([step] if step in _NAMED_KEYS else step))
            await settle(pilot)
        return app.export_screenshot(title="vocabdb tui", simplify=True)


def self_contained(svg: str) -> str:
    """Rich links to a web font, which GitHub will not load; the reader's own monospace font stands in."""
    svg = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)  # or some viewers drop leading spaces
    return svg.replace("Fira Code, monospace", "Menlo, Consolas, DejaVu Sans Mono, monospace")


def draw(pictures: Mapping[str, tuple[int, list[str]]], width: int, database: Path, output: Path) -> None:
    for name, (height, keys) in pictures.items():
        app = Explorer(vocabdb.connect(database, offline=True), database.parent / f"{name}.json")
        with contextlib.chdir(database.parent):
            svg = asyncio.run(picture_of(app, (width, height), keys))
        (output / f"{name}.svg").write_text(self_contained(svg), encoding="utf-8")


def main(output: Path, offline: bool = False) -> None:
    """Draw every picture into `output`. If `offline`, the examples stand in for the real models."""
    output.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with vocabdb.connect(folder / "db", offline=True) as db:
            db.demo()
        write_data_set(folder / "train.jsonl")
        draw(PICTURES, WIDTH, folder / "db", output)
        if not offline:
            with vocabdb.connect(folder / "db") as db:
                db.demo()
                if not db.rows("SELECT 1 FROM models WHERE source = 'package'"):
                    sys.exit("the demo could not fetch its real models, so their pictures stay as they are")
        draw(REAL_PICTURES, REAL_WIDTH, folder / "db", output)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_FOLDER)
