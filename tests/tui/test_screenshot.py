import runpy
import tempfile
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "screenshot.py"


@pytest.mark.slow
def test_the_script_draws_each_picture_with_no_path_or_link(tmp_path):
    runpy.run_path(str(SCRIPT))["main"](tmp_path / "drawn", offline=True)
    pictures = {path.stem: path.read_text(encoding="utf-8") for path in (tmp_path / "drawn").iterdir()}
    assert pictures.keys() == {path.stem for path in (SCRIPT.parents[1] / "docs" / "pictures").iterdir()}
    assert "leading-space-mismatch" in pictures["finding"] and "a/tokenizer.json" in pictures["repair"]
    assert not any("@font-face" in picture or tempfile.gettempdir() in picture for picture in pictures.values())
