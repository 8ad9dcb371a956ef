import runpy
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "screenshot.py"


@pytest.mark.slow
def test_the_script_draws_an_example_with_no_path_or_link(tmp_path):
    runpy.run_path(str(SCRIPT))["main"](tmp_path / "picture.svg")
    picture = (tmp_path / "picture.svg").read_text(encoding="utf-8")
    assert "example/no-spaces" in picture and "leading-space-mismatch" in picture
    assert "@font-face" not in picture and str(tmp_path.parent) not in picture
