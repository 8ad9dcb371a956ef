"""Draw docs/screenshot.svg from the built-in examples: `python scripts/screenshot.py [OUTPUT]`."""

import asyncio
import re
import sys
import tempfile
from pathlib import Path

import vocabdb
from vocabdb_tui.app import Explorer
from vocabdb_tui.messages import OpenModel

MODEL = "example/no-spaces"
TERMINAL = (124, 44)
DEFAULT_OUTPUT = Path(__file__).parents[1] / "docs" / "screenshot.svg"


async def picture_of(app: Explorer) -> str:
    async with app.run_test(size=TERMINAL) as pilot:
        app.open(OpenModel(MODEL))
        while "Scripts" not in app.export_screenshot():
            await pilot.pause()
        await pilot.pause()
        return app.export_screenshot(title="vocabdb tui", simplify=True)


def self_contained(svg: str) -> str:
    """Rich links to a web font, which GitHub will not load; the reader's own monospace font stands in."""
    svg = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)  # or some viewers drop leading spaces
    return svg.replace("Fira Code, monospace", "Menlo, Consolas, DejaVu Sans Mono, monospace")


def main(output: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, vocabdb.connect(Path(folder, "db"), offline=True) as db:
        db.demo()
        svg = asyncio.run(picture_of(Explorer(db, Path(folder, "state.json"))))
    output.write_text(self_contained(svg), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_OUTPUT)
