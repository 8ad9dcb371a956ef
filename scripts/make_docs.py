"""Write the reference pages in docs/ from the commands, views, rules and limits. A test fails if they are stale."""

import re
import tempfile
from pathlib import Path

import click

import vocabdb
from vocabdb.check.rules import all_rules
from vocabdb.cli import cli
from vocabdb.store.functions import FUNCTIONS
from vocabdb.store.views import public_views
from vocabdb_data.phrases import phrases_of

DOCS = Path(__file__).parent.parent / "docs"
NOTICE = "<!-- Written by scripts/make_docs.py. Change the source, then run it again. -->"
CLI_INTRODUCTION = """
A **target** is a path, a stored `NAME[@REVISION][:FILE]` or a Hub id, tried in that order. A whole name such as
`llama3:8b` matches first, and a revision may be shortened. A command that takes a target stores nothing,
except that `weights` keeps its result for a stored model. A path may lead into a .zip or a .whl.
A fetch from the Hub or the package index is announced on stderr; `--offline` or `HF_HUB_OFFLINE` forbids it.
The database is `--db DIR`, else `VOCABDB_DB`, else your data folder.

| Exit | Meaning |
|---|---|
| 0 | Done, or clean |
| 1 | Faults found, or some sources failed while the rest were stored |
| 2 | Could not run, as when every source failed |

Results go to stdout and notices to stderr. JSON is an array of row objects with BLOBs as hex; `diff`, `prompt`,
`fix`, `convert`, `weights`, `audit` and a run's report are one object. JSON and Parquet are exact.
Tables and Markdown escape control and invisible characters. CSV puts an apostrophe before a text that a spreadsheet
would run as a formula.

`--output` and the like never lose a file. Unless the same command line wrote it, they keep it in
`.cache/huggingface/vocabdb-backup/TIME/` beside it, which git and `hf upload` ignore, and say so. They refuse a file
that the command itself reads or writes, and one in the Hub's cache. The export of the database replaces only an export
to which nothing was added.
"""
SCHEMA_INTRODUCTION = """
Views show each model's latest revision and primary file, unless they have a `revision` or `file` column.
Join on `model`. Only a single SELECT can run, and it reads nothing but the store and the files of `--data`.
"""
RULES_INTRODUCTION = """
`check` opens with its verdict and a few facts: who can read the model (the view [`readers`](sql.md#readers) has the
reasons), whether it has a chat template, and its duplicates and missing bytes. **No faults found** means that no rule
gave an error or a warning. It speaks only for what was examined: the first line counts the rules that could not run,
and the last names what an option would add. `--notes` prints the notes and the whole scope, and `--format json
--by-model` has everything.

## Severities

| Severity | Meaning |
|---|---|
| error | The model fails or gets wrong ids in ordinary use, as when its loader refuses it or its EOS has no row. |
| warning | It harms a named use on text that people really write, or only some current releases refuse it. |
| note | The model is sound, but some programs trip on it. `--use` raises a note that harms that job. |

Under `--against`, a fault that the base has too is a note, unless a loader refuses the files. [Loaders](loaders.md)
says how `--for` and `--with` raise a severity.

## What a kind of model needs

The kind comes from config.json or the GGUF's header, by the facts in `data/vocabdb_data/kinds.toml`.

| Kind | Needs | Is no fault |
|---|---|---|
| Vision model | A template that renders an image | |
| Whisper | Its language, task and timestamp ids in generation_config.json | 1,501 rows with no token |
| Pooled encoder or classifier | Its pooled token, first or last | Truncation at its own limit |
| CLIP | | The ids 0, 1 and 2 of its first configs |
| CTC speech model | An unknown token and a word delimiter | A BOS or EOS with no row |
| Molmo, Idefics, Llama 3.2 Vision | | Ids in a second table, or past `vocab_size` |
| Export for onnxruntime-genai | A turn's end among the stop ids of genai_config.json | No stop id elsewhere |

## explain

`vocabdb explain "TEXT"` gives the rules whose error texts it quotes, or else whose symptoms it describes: all of a
symptom's telling words, or their synonyms, near each other. A message that any program may print counts only beside a
word such as "tokenizer", so paste the traceback too. With no such match it says that no rule is known. With a target
after the text, it says which of those rules that model breaks. The phrases are in `data/vocabdb_data/phrases.toml`.

## The rules

Ingest stores the findings of every rule. Stored findings depend on a model's own files alone. `check` runs every
rule, and opens what else is at hand: a few rows of the weights on disk, an adapter's base (by its path, in the store
or on the Hub), the stored base's pattern and template, and the stored models that have the same merges or would fit
the weights.
"""


def cli_page():
    lines = ["# Command line", "", NOTICE, CLI_INTRODUCTION]
    root = click.Context(cli, info_name="vocabdb", terminal_width=100, **cli.context_settings)
    for name, command in cli.commands.items():
        text = command.get_help(click.Context(command, info_name=name, parent=root))
        lines += [f"## {name}", "", "```text", text, "```", ""]
    return lines


def sql_page():
    """The page's own queries, and below them the reference."""
    queries = (DOCS / "sql.md").read_text(encoding="utf-8").partition("\n## Views\n")[0]
    lines = [queries, "## Views", "", NOTICE, SCHEMA_INTRODUCTION]
    with tempfile.TemporaryDirectory() as empty, vocabdb.connect(empty) as database:
        for view in public_views().values():
            lines += [
                f"### {view.signature}",
                "",
                view.description,
                "",
                "| Column | Type | Meaning |",
                "|---|---|---|",
            ]
            lines += [f"| `{c.column}` | `{c.type}` | {c.description} |" for c in database.schema(view.name)]
            lines.append("")
    lines += ["## Functions", "", "| Function | Gives | Meaning |", "|---|---|---|"]
    return lines + [
        f"| `{name}(model, {f.argument})` | `{f.gives}` | {f.description} |" for name, f in FUNCTIONS.items()
    ]


def rules_page():
    lines = ["# Rules", "", NOTICE, RULES_INTRODUCTION, "| Rule | Finds |", "|---|---|"]
    lines += [f"| [{rule.name}](#{rule.name}) | {rule.summary} |" for rule in all_rules()]
    lines += ["", "`audit` has [further rules](your-data.md), which `vocabdb explain` knows too."]
    for rule in all_rules():
        errors, symptoms = phrases_of(rule.name)
        quoted = [f"`` {text} ``" if "`" in text else f"`{text}`" for text in errors]
        texts = ", ".join(quoted or (f"`{text}`" for text in symptoms))
        lines += [
            "",
            f"## {rule.name}",
            "",
            rule.summary,
            "",
            rule.explanation,
            "",
            *([f"Where `fix` has no repair: {rule.no_repair}", ""] if rule.no_repair else []),
            f"Seen as: {texts}",
        ]
    return lines


def pages():
    made = {"cli.md": cli_page(), "sql.md": sql_page(), "rules.md": rules_page()}
    return {name: re.sub(r" +\n", "\n", "\n".join(lines)).rstrip() + "\n" for name, lines in made.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
