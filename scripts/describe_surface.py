"""Print the public surface as JSON: names, arguments, fields, flags, rules and views.

Run it on a release, and save the result in tests/surfaces, where a test holds every later version to it.
"""

import dataclasses
import inspect
import json
import tempfile

from click.testing import CliRunner

import vocabdb
import vocabdb.errors
from vocabdb.cli import cli


def arguments_of(function):
    """With the place of each positional one, and each plain default."""
    for position, own in enumerate(inspect.signature(function).parameters.values()):
        place = "" if own.kind == own.KEYWORD_ONLY else f"@{position}"
        yield f"{own.name}{place}" + ("" if own.default is own.empty else f"={own.default!r}")


def members_of(value):
    if not inspect.isclass(value):
        return list(arguments_of(value))
    if issubclass(value, Exception):
        return [base.__name__ for base in value.__mro__[1:]]
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return [f"{field.name}@{i}" for i, field in enumerate(fields)] + [n for n in dir(value) if not n.startswith("_")]


def surface():
    found = {name: members_of(getattr(vocabdb, name)) for name in vocabdb.__all__}
    found |= {f"errors.{name}": members_of(getattr(vocabdb.errors, name)) for name in vocabdb.errors.__all__}
    for name, method in inspect.getmembers(vocabdb.Database, inspect.isfunction):
        if not name.startswith("_"):
            found[f"Database.{name}"] = members_of(method)
    for name in cli.commands:
        options = cli.commands[name].params
        found[f"vocabdb {name}"] = [flag for option in options for flag in (*option.opts, *option.secondary_opts)]
        found[f"vocabdb {name}"] += [f"{o.name}={c}" for o in options for c in getattr(o.type, "choices", ())]
    with tempfile.TemporaryDirectory() as empty, vocabdb.connect(empty) as database:
        for column in database.schema():
            own = found.setdefault(f"view {column.view}", [])
            own.append(f"{column.column}@{len(own)} {column.type}")
    return found | {"rules": rule_names()}


def rule_names():
    return [row["rule"] for row in json.loads(CliRunner().invoke(cli, ["explain", "-f", "json"]).stdout)]


if __name__ == "__main__":
    print(json.dumps({name: " | ".join(members) for name, members in surface().items()}, indent=1))
