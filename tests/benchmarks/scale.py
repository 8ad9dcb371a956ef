"""A store of 100,000 models over 1,000 vocabularies of 60,000 tokens, against one a tenth of that."""

import itertools
import os
import shutil

import duckdb

import vocabdb
from tests.benchmarks import generated, sharing, tui
from tests.benchmarks.generated import model_name
from tests.benchmarks.measuring import VOCABDB, Figure, best_of, ratio, run, run_with_peak, shown, size_of
from tests.support.builders import word_level, write

MODEL, OTHER = model_name(42, 3), model_name(43, 5)


def _store(root, vocabularies, **options):
    if not root.exists():
        generated.generate(root, range(vocabularies), **options)
    return root


def _linked_copy(root, copy):
    """Data files never change, so links to them make a whole copy."""
    shutil.rmtree(copy, ignore_errors=True)
    return shutil.copytree(root, copy, copy_function=os.link)


def _asking(root, question):
    def action():
        with vocabdb.connect(root) as database:
            question(database)

    return action


def _operations(rare_word):
    """Each as a command, and as a call on a fresh connection."""

    def view(name):
        query = f"SELECT * FROM {name} WHERE model = '{MODEL}'"
        return ["sql", query, "-f", "csv"], lambda db: db.sql(query)

    return {
        "One model's `tokens`": view("tokens"),
        "One model's `duplicates`": view("duplicates"),
        "One model's `missing_bytes`": view("missing_bytes"),
        "`diff`": (["diff", MODEL, OTHER], lambda db: db.diff(MODEL, OTHER)),
        "The SQL macro `diff`": (
            ["sql", f"FROM diff('{MODEL}', '{OTHER}')"],
            lambda db: db.sql("FROM diff(?, ?)", [MODEL, OTHER]),
        ),
        "`find`": (["find", rare_word], lambda db: db.find(rare_word)),
        "`similar`": (["similar", MODEL], lambda db: db.similar(MODEL)),
    }


def figures(scratch, corpus):
    (scratch / "plain").mkdir(exist_ok=True)
    stores = _store(scratch / "large", 1000, plain_files=scratch / "plain"), _store(scratch / "small", 100)
    rare_word = generated.base_tokenizer(42).tokens["text"][-1].as_py()
    for name, (command, question) in _operations(rare_word).items():
        figure = ratio(
            name,
            *best_of(5, *(lambda s=s, c=command: run(VOCABDB, "--db", s, *c) for s in stores)),
            at_most=2,
        )
        inside = best_of(5, *(_asking(store, question) for store in stores))
        figure.raw += f"; without start-up {shown(inside[0])} against {shown(inside[1])}"
        yield figure
    paints = [min(tui.first_paint_seconds(store) for _ in range(5)) for store in stores]
    yield ratio("The explorer's first paint", *paints, at_most=2)
    yield _adding(scratch, stores)
    yield from _surveys(scratch, stores[0], rare_word)
    yield from sharing.family_figures(stores, MODEL)
    yield from sharing.pull_figures(scratch, stores[0])
    yield _a_year(scratch)
    copy = _linked_copy(stores[0], scratch / "copy")
    seconds, peak = run_with_peak(VOCABDB, "--db", copy, "compact")
    raw = f"{seconds:.0f} s; {size_of(stores[0]) / 1e6:,.0f} MB on disk became {size_of(copy) / 1e6:,.0f} MB"
    yield Figure("Peak memory of compacting the large store", peak, raw, at_most=2000, unit=" MB")
    shutil.rmtree(copy)


def _adding(scratch, stores):
    copies = [_linked_copy(store, scratch / f"copy-{store.name}") for store in stores]
    numbers = itertools.count(5000, 5)
    folders = [
        write(
            scratch / f"new-{n}",
            {"tokenizer.json": word_level(generated.base_tokenizer(n).tokens["token"].to_pylist())},
        )
        for n in itertools.islice(numbers, 3)
    ]
    turns = [(copy, iter(folders)) for copy in copies]
    times = best_of(3, *(lambda c=c, f=f: run(VOCABDB, "--db", c, "ingest", next(f)) for c, f in turns))
    for copy in copies:
        shutil.rmtree(copy)
    return ratio("Adding one model with a new vocabulary", *times, at_most=2)


def _surveys(scratch, large, rare_word):
    """Both sides on an open connection that caches Parquet footers."""
    plain = duckdb.connect().execute("SET parquet_metadata_cache = true")

    def scan(condition, value):
        query = f"SELECT filename, id FROM read_parquet(?, filename = true) WHERE {condition}"
        return lambda: plain.execute(query, [str(scratch / "plain" / "*.parquet"), value]).fetchall()

    with plain, vocabdb.connect(large) as database:
        times = best_of(5, scan("bytes = ?", rare_word.encode()), lambda: database.find(rare_word))
        yield ratio("Scanning a Parquet file a vocabulary, against `find`", *times, at_least=20)
        survey = "SELECT model FROM tokens WHERE text = '<think>'"
        times = best_of(3, lambda: database.sql(survey), scan("text = ?", "<think>"))
        yield ratio("`tokens WHERE text = '<think>'` against one scan of each vocabulary", *times, at_most=2)


def _a_year(scratch):
    """365 commits of a vocabulary and its models each, against the same store compacted."""
    nightly = _store(scratch / "year", 365, per_commit=1)
    compacted = _linked_copy(nightly, scratch / "year-compacted")
    run(VOCABDB, "--db", compacted, "compact")

    def queries(database):
        database.sql("FROM models")
        database.sql("FROM tokens WHERE model = ?", [MODEL])
        database.find("<think>")

    figure = ratio(
        "Queries after 365 commits, against the same store compacted",
        *best_of(7, *(_asking(s, queries) for s in (nightly, compacted))),
        at_most=1.5,
    )
    figure.raw += "; {} files against {}".format(*(len(os.listdir(s / "data")) for s in (nightly, compacted)))
    shutil.rmtree(compacted)
    return figure
