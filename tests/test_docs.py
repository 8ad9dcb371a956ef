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
from tests.support.builders import copy_example, write
from tests.support.data_sets import as_jsonl, chats
from tests.support.weights import as_safetensors, trained, words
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


@pytest.mark.parametrize("query", blocks("docs/sql.md", "sql"), ids=lambda query: query.splitlines()[0][3:40])
def test_a_cookbook_query_finds_rows_in_the_demo(demo_db, tmp_path, query):
    data = {"mine": write(tmp_path, {"mine.csv": "text\nthe reader\n"}) / "mine.csv"} if " mine" in query else None
    assert any(value is not None for value in demo_db.rows(query, data=data)[0].values())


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
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", text_of(target))
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], file


def test_the_nightly_recipes_use_real_options():
    commands = re.findall(r"vocabdb sync( --[^\n>#`]*)", text_of("docs/nightly.md"))
    assert len(commands) >= 3
    for arguments in commands:
        # Click keeps a command's help option as it was first made, so the group's settings must apply here too.
        group.commands["sync"].make_context("sync", shlex.split(arguments), **group.context_settings)


def assert_prints_what_is_shown(cli, text, **options):
    steps = "".join(re.findall(r"```console\n(.*?)```", text, re.DOTALL)).split("$ vocabdb ")[1:]
    assert len(steps) >= 3
    for command, _, shown in (step.partition("\n") for step in steps):
        parts = (re.escape(" ".join(part.split())) for part in re.split(r"(?m)^\.\.\.$", shown))
        printed = cli(*shlex.split(command), **options).out
        assert re.fullmatch(".*".join(parts), " ".join(printed.split())), (command, printed)


def test_the_tutorials_fault_needs_no_network(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("demo")
    assert_prints_what_is_shown(cli, text_of("docs/tutorial.md").partition("\n## Check\n")[2])


def test_the_tutorial_and_the_readme_print_what_they_show(may_install, real_hub, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_prints_what_is_shown(cli, text_of("docs/tutorial.md").partition("\n## Check\n")[0], online=True)
    assert_prints_what_is_shown(cli, text_of("README.md"))


@pytest.mark.slow
def test_the_recipes_run(cli, tmp_path, monkeypatch):
    """Without `--with` and the recipes for publishers, which `tests/loaders` and `tests/repair/test_gate.py` cover."""
    monkeypatch.chdir(tmp_path)
    cli("demo")
    cli("convert", copy_example("base", tmp_path / "base"), "--to", "gguf", "--into", "made")
    (tmp_path / "made" / "tokenizer.gguf").rename("model.gguf")
    write(
        copy_example("added-words", tmp_path / "tuned"), {"model.safetensors": as_safetensors(trained(words())[:515])}
    )
    rows = [{"messages": messages} for messages in chats(3)]
    write(tmp_path, {"chat.json": '[{"role": "user", "content": "Hi"}]', "train.jsonl": as_jsonl(rows)})
    jobs, _, publishing = "".join(blocks("docs/recipes.md", "sh")).partition("vocabdb check ./tuned --against ./base\n")
    assert publishing
    for line in jobs.splitlines():
        ran = cli(*shlex.split(re.sub(r"--with \S+", "", line), comments=True)[1:])
        assert ran.code in (0, 1), (line, ran.err)
    assert [
        name
        for name in ("vocab", "fixed", "ready", "rows.csv", "vectors.jsonl", "ids.csv", "bytes.json")
        if not Path(name).exists()
    ] == []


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
