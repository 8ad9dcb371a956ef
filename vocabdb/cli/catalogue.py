"""The commands, each with its module and its line of `--help`. A module loads only when its command is used."""

import importlib
from collections import UserDict
from typing import Any

import click

SECTIONS = {
    "Start": {
        "demo": ("demo", "Store real releases and some examples, and show what is in them."),
        "tui": ("demo", "Explore the database in the terminal."),
        "ingest": ("store", "Store tokenizers from files, folders, trees, wheels or the Hub."),
    },
    "Explore": {
        "ls": ("browse", "List the stored models."),
        "show": ("browse", "Describe one model: its files, pipeline and special tokens."),
        "tokens": ("browse", "List one model's tokens."),
        "find": ("browse", "Find the stored models that have a token."),
        "sql": ("query", "Run a SELECT over the views that `vocabdb schema` lists."),
        "schema": ("query", "Describe the SQL views and their columns."),
    },
    "Compare": {
        "diff": ("compare", "Say whether weights trained with A work with B, and what changed."),
        "log": ("compare", "List a model's revisions, and what each did to the tokenizer."),
        "similar": ("compare", "Find models with the same, an extended or a near vocabulary."),
        "encode": ("encode", "Show how models split a text, side by side."),
        "decode": ("encode", "Show the text and the tokens behind ids from a log."),
        "cost": ("cost", "Count a text's tokens under many models."),
        "prompt": ("prompt", "Show a chat as the model gets it, and where each loader would stop."),
    },
    "Find a fault": {
        "check": ("check", "Name the cause of a tokenizer fault."),
        "audit": ("audit", "Check a training set with a model's tokenizer and template."),
        "weights": ("weights", "Say whether weights were trained with a tokenizer, and which tokens were not."),
        "explain": ("explain", "Explain a rule, or find the rules behind an error message."),
    },
    "Cure it": {
        "fix": ("repair", "Write a repaired copy of a model's tokenizer, and verify it."),
        "convert": ("repair", "Write a tokenizer in another format, if that is exact."),
    },
    "Keep it current": {
        "sync": ("nightly", "Store the Hub's new and changed models."),
        "runs": ("nightly", "List ingest and sync runs, or give one run's report."),
        "pull": ("store", "Merge in a snapshot that someone has published."),
        "publish": ("store", "Write the database as static files that others can pull."),
        "recheck": ("store", "Bring stored findings up to date, without the source files."),
    },
    "Look after the store": {
        "export": ("store", "Write a model's id-to-bytes table, or everything as DuckDB or Parquet."),
        "rm": ("store", "Remove stored models, or single revisions."),
        "verify": ("store", "Check every file of the store against its hash."),
        "compact": ("store", "Merge the store's files, and free the space of removed models."),
    },
}


class LazyCommands(UserDict[str, Any]):
    """Click's mapping of names to commands. It holds their modules' names until a command is asked for."""

    def __init__(self) -> None:
        super().__init__({name: module for section in SECTIONS.values() for name, (module, _) in section.items()})

    def __getitem__(self, name: str) -> click.Command:
        command: click.Command = getattr(importlib.import_module(f"vocabdb.cli.{self.data[name]}"), name)
        return command
