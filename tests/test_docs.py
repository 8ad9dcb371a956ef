"""The docs say what the product does."""

import re
import shlex
import subprocess
import sys
import textwrap
import tomllib
import zipfile
from pathlib import Path

import pytest

import vocabdb
from scripts import make_docs
from vocabdb.cli import cli as group
from vocabdb_data import EXAMPLES
from vocabdb_ingest import limits

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def test_the_generated_pages_are_fresh():
    for name, text in make_docs.pages().items():
        assert text_of(f"docs/{name}") == text, "run scripts/make_docs.py"


@pytest.mark.parametrize("query", blocks("docs/cookbook.md", "sql"), ids=lambda query: query.splitlines()[0][3:40])
def test_a_cookbook_query_finds_rows_in_the_demo(demo_db, query):
    assert len(demo_db.sql(query)) > 0


def test_the_python_page_runs_and_lists_every_method(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for code in blocks("docs/python.md", "python"):
        exec(textwrap.dedent(code), {})
    methods = [name for name in dir(vocabdb.Database) if not name.startswith("_")]
    assert [name for name in methods if not re.search(rf"`{name}[(`]", text_of("docs/python.md"))] == []


def test_every_limit_is_listed():
    assert [limit for limit in limits.ALL if f"| {limit.maximum:,} |" not in text_of("docs/formats.md")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text_of(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_nightly_recipes_use_real_options():
    commands = re.findall(r"vocabdb sync( --[^\n>#`]*)", text_of("docs/nightly.md"))
    assert len(commands) >= 3
    for arguments in commands:
        group.commands["sync"].make_context("sync", shlex.split(arguments))


def test_the_readmes_diagnosis_is_real(cli, corpus, monkeypatch):
    monkeypatch.chdir(corpus)
    command, *shown = blocks("README.md", "console")[0].splitlines()
    printed = " ".join(cli(*shlex.split(command)[2:]).out.split())
    assert all(" ".join(line.split()) in printed for line in shown if line != "...")


@pytest.mark.slow
def test_a_wheel_holds_everything_and_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    for package in tomllib.loads(text_of("pyproject.toml"))["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        own = {p.relative_to(ROOT / package) for p in (ROOT / package).rglob("*.*") if "__pycache__" not in p.parts}
        assert [path for path in own if not (tmp_path / "site" / Path(package).name / path).exists()] == []
    script = "import vocabdb.cli, vocabdb_data; print(vocabdb_data.ROOT); vocabdb.cli.main(['--offline', 'demo'])"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path / "site", capture_output=True, text=True)
    assert done.stdout.startswith(f"{tmp_path}/site/vocabdb_data\n{len(list(EXAMPLES.iterdir()))} stored")
