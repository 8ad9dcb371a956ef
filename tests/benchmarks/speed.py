"""Whole processes on the corpus, against what users run today."""

import hashlib
import itertools
import json
import os
import shutil
import sys
import tempfile
from functools import partial

from tokenizers import Tokenizer

from tests.benchmarks.measuring import VOCABDB, Figure, best_of, ratio, run, run_with_peak, size_of
from tests.support.builders import word_level, write
from tests.support.downloads import download
from tests.support.hub_fixtures import HUB_MODELS
from vocabdb.chat.study import study_of
from vocabdb_data import EXAMPLES

TODAYS_SCRIPT = """
import pathlib, sys, pyarrow as pa, pyarrow.parquet as pq
from transformers import AutoTokenizer
for folder in pathlib.Path(sys.argv[1]).iterdir():
    tokenizer = AutoTokenizer.from_pretrained(folder)
    vocab = tokenizer.get_vocab()
    texts = [tokenizer.decode([i]) for i in vocab.values()]
    pq.write_table(pa.table({"id": list(vocab.values()), "token": list(vocab), "text": texts}), sys.argv[2])
"""
HASHING_SCRIPT = """
import hashlib, pathlib, sys
for path in pathlib.Path(sys.argv[1]).glob("*/*"):
    hashlib.sha256(path.read_bytes()).hexdigest()
"""
WITHOUT_EXCERPTS = """
import vocabdb.cli, vocabdb.inspect.excerpted
vocabdb.inspect.excerpted.FEWEST_MODELS = 10**9
vocabdb.cli.main()
"""
EMPTY_APP = "import click; click.command()(lambda: None)()"
LOADING_SCRIPT = "import sys; from transformers import AutoTokenizer; AutoTokenizer.from_pretrained(sys.argv[1])"


def distinct_models(corpus, tree):
    """A folder for each distinct tokenizer.json, with its tokenizer_config.json where it has one."""
    files = {hashlib.sha256(path.read_bytes()).digest(): path for path in sorted(corpus.glob("*/*tokenizer.json"))}
    for path in files.values():
        config = path.with_name("tokenizer_config.json")
        default = {"tokenizer_class": "PreTrainedTokenizerFast"}
        contents = {
            "tokenizer.json": path.read_bytes(),
            config.name: config.read_bytes() if config.exists() else default,
        }
        write(tree / path.parent.name, contents)
    return tree


def everyday_models(corpus, tree):
    """Whole folders, with a vocabulary in several formats as most have."""
    files = {"allow_patterns": ["*.json", "*.txt", "*.model"], "ignore_patterns": ["*/*"]}
    for repo in HUB_MODELS:
        if "wav2vec2" not in repo:  # its alphabet has 32 letters
            download(repo, local_dir=tree / repo.partition("/")[2], **files)
    for name in ("llama2", "mistral-7b-v0.2", "qwen2.5", "clip", "ft-yi-01"):
        write(tree / name, {path.name: path.read_bytes() for path in (corpus / name).iterdir()})
    return tree


def _against_script(scratch, tree, what):
    script = partial(run, sys.executable, "-c", TODAYS_SCRIPT, tree, scratch / "out")
    times = best_of(3, script, ingest_afresh(scratch, tree))
    return ratio(f"The plain script against `ingest`, {len(os.listdir(tree))} {what}", *times, at_least=3)


def ingest_afresh(scratch, source, database=None):
    def action():
        with tempfile.TemporaryDirectory(dir=scratch) as root:
            if database is not None:
                shutil.copytree(database, root, dirs_exist_ok=True, copy_function=os.link)
            run(VOCABDB, "--db", root, "ingest", source)

    return action


def figures(scratch, corpus):
    tree, database = distinct_models(corpus, scratch / "distinct"), scratch / "db"
    shutil.rmtree(database, ignore_errors=True)
    yield _against_script(scratch, tree, "tokenizer.json models")
    yield _against_script(scratch, everyday_models(corpus, scratch / "everyday"), "everyday folders")
    run(VOCABDB, "--db", database, "ingest", tree)
    sizes = size_of(database), sum(path.stat().st_size for path in tree.glob("*/tokenizer.json"))
    raw = f"{sizes[0] / 1e6:.1f} MB against {sizes[1] / 1e6:.1f} MB"
    yield Figure("Their store against their files", sizes[0] / sizes[1], raw, at_most=2 / 3)
    yield _copies(scratch, tree, database)
    yield from _start_up(database)
    yield from _against_loading(scratch, corpus, database)
    yield _matrix(corpus, database)
    yield _large_vocabulary(scratch)
    with tempfile.TemporaryDirectory(dir=scratch) as root:
        seconds, peak = run_with_peak(VOCABDB, "--db", root, "ingest", corpus)
    yield Figure("Peak memory of ingesting the whole corpus", peak, f"{seconds:.1f} s", at_most=2000, unit=" MB")


def _copies(scratch, tree, database):
    copies, originals = scratch / "copies", sorted(tree.iterdir())
    shutil.rmtree(copies, ignore_errors=True)
    for number in range(1000):
        shutil.copytree(originals[number % len(originals)], copies / f"copy-{number}", copy_function=os.link)
    times = best_of(
        3, ingest_afresh(scratch, copies, database), lambda: run(sys.executable, "-c", HASHING_SCRIPT, copies)
    )
    return ratio("1,000 folders that copy stored tokenizers, against hashing them", *times, at_most=3)


def _start_up(database):
    times = best_of(20, lambda: run(VOCABDB, "--help"), lambda: run(sys.executable, "-c", EMPTY_APP, "--help"))
    yield ratio("`--help` against an empty Click app", *times, at_most=1.5)
    sql, ls, bare = best_of(
        10,
        lambda: run(VOCABDB, "--db", database, "sql", "SELECT count(*) FROM models"),
        lambda: run(VOCABDB, "--db", database, "ls"),
        lambda: run(sys.executable, "-c", "import duckdb"),
    )
    yield ratio("A simple `sql` against `import duckdb`", sql, bare, at_most=3)
    yield ratio("`ls` against `import duckdb`", ls, bare, at_most=3)


def large_json(corpus, folder):
    """Gemma's tokenizer as Gemma 3 ships it: a tokenizer.json of over 33 MB, indented, with its merges as pairs."""
    shutil.rmtree(folder, ignore_errors=True)
    run(VOCABDB, "convert", corpus / "gemma", "--to", "tokenizer.json", "--into", folder)
    path = str(folder / "tokenizer.json")
    Tokenizer.from_file(path).save(path)
    return folder


def _against_loading(scratch, corpus, database):
    def check(folder):
        run(VOCABDB, "--db", database, "check", folder)

    def fix(folder):
        with tempfile.TemporaryDirectory(dir=scratch) as into:
            run(VOCABDB, "--db", database, "fix", folder, "--trust", "tokenizer.model", "--into", into)

    for command, name, folder, target in (
        (check, "an example of 514 tokens", EXAMPLES / "base", None),
        (check, "llama2", corpus / "llama2", 1),
        (check, "qwen2.5", corpus / "qwen2.5", 1),
        (check, "a tokenizer.json of 33 MB", large_json(corpus, scratch / "gemma"), 1),
        (fix, "ft-yi-01", corpus / "ft-yi-01", 2.5),
    ):
        times = best_of(5, partial(command, folder), partial(run, sys.executable, "-c", LOADING_SCRIPT, folder))
        yield ratio(f"`{command.__name__}` on {name} against loading it with `AutoTokenizer`", *times, at_most=target)


def _matrix(corpus, database):
    """The whole study counts, but not the start of its process, which one plain chat would need too."""
    template = json.loads((corpus / "qwen2.5" / "tokenizer_config.json").read_bytes())["chat_template"]
    copies = (f"{template}{{# {number} #}}" for number in itertools.count())  # which no cache knows
    check = partial(run, VOCABDB, "--db", database, "check", corpus / "qwen2.5")
    study, whole = best_of(5, lambda: study_of(next(copies), {}), check)
    return ratio(
        "The matrix of conversations against the rest of `check` on qwen2.5", study, whole - study, at_most=0.1
    )


def _large_vocabulary(scratch):
    folders = [
        write(scratch / f"words-{size}", {"tokenizer.json": word_level(f"w{i * 7919:x}" for i in range(size))})
        for size in (2_500_000, 250_000)
    ]
    times = best_of(2, *(ingest_afresh(scratch, folder) for folder in folders))
    return ratio("Ingest of 2.5 million tokens against 250,000", *times, at_most=12)


def explorer_figures(scratch, corpus):
    from tests.benchmarks import tui

    run(VOCABDB, "--db", scratch / "db", "ingest", corpus)
    for name, value, target, raw in tui.measure(scratch / "db"):
        yield Figure(name, value, raw, at_most=target, unit=" MB" if target > 100 else "x")


def every_model_figures(scratch, corpus):
    """Questions to all stored models at once, on the corpus and on a folder `wild` beside it."""
    sources = [folder for folder in (corpus, corpus.with_name("wild")) if folder.is_dir()]
    run(VOCABDB, "--db", scratch / "db", "ingest", *sources)
    ask = partial(partial, run, VOCABDB, "--db", scratch / "db")
    times = best_of(3, ask("sql", "how-split", "-p", "text=1234567"), ask("find", "--substring", "1234567"))
    yield ratio("`sql how-split` against `find --substring`", *times, at_most=4)
    whole = partial(run, sys.executable, "-c", WITHOUT_EXCERPTS, "--db", scratch / "db", "cost")
    yield ratio("`cost` with each model loaded whole, against `cost`", *best_of(2, whole, ask("cost")), at_least=3)
