"""The project's defaults for `check`, read from [tool.vocabdb] in the nearest pyproject.toml."""

import json
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from vocabdb.check.findings import USES
from vocabdb.cli.common import notice
from vocabdb.errors import UsageError, suggestion

# `with` is not among them: the file may be a stranger's, and must not name a program to run.
_LISTS = {"select": "select", "ignore": "ignore", "for": "libraries", "use": "uses"}
_TEXTS = {"fail-on": "fail_on", "against": "against", "baseline": "baseline"}


class WithProjectSettings(click.Command):
    """A command that takes its defaults from pyproject.toml, and says so, since they can silence an error."""

    taken: Collection[str] = (*_LISTS.values(), *_TEXTS.values())

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        path, settings = (None, {}) if {"-h", "--help"} & {*args} else project_settings(Path.cwd())
        ctx.default_map = settings = {name: value for name, value in settings.items() if name in self.taken}
        rest = super().parse_args(ctx, args)
        keys = {name: key for key, name in (_LISTS | _TEXTS).items()}
        used = (name for name in settings if ctx.get_parameter_source(name) == ParameterSource.DEFAULT_MAP)
        if stated := [f"{keys[name]} = {json.dumps(settings[name])}" for name in used]:
            notice(f"{path} sets {', '.join(stated)}")
        return rest


class WithProjectUses(WithProjectSettings):
    """A command that takes only `--use` from pyproject.toml, so that `fix` repairs what `check` reports."""

    taken = ("uses",)


def project_settings(start: Path) -> tuple[Path | None, dict[str, Any]]:
    for path in (folder / "pyproject.toml" for folder in (start, *start.parents)):
        text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
        try:
            tools = tomllib.loads(text).get("tool") if "vocabdb" in text else None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise UsageError(f"{path} is not valid TOML ({error}); correct it") from None
        if isinstance(tools, dict) and isinstance(tools.get("vocabdb"), dict):
            return path, dict(_setting(key, value, path) for key, value in tools["vocabdb"].items())
    return None, {}


def _setting(key: str, value: Any, path: Path) -> tuple[str, Any]:
    key = key.replace("_", "-")
    place = f"{path}: [tool.vocabdb]"
    if key in _LISTS:
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(each, str) for each in values):
            raise UsageError(f"{place} {key} must be a list of strings")
        if key == "use" and not {*values} <= {*USES}:
            raise UsageError(f"{place} use takes {' and '.join(USES)}")
        return _LISTS[key], values
    if key not in _TEXTS:
        hint = suggestion(key, [*_LISTS, *_TEXTS]) or f" It takes {', '.join([*_LISTS, *_TEXTS])}."
        raise UsageError(f"{place} has no setting {key}.{hint}")
    if not isinstance(value, str):
        raise UsageError(f"{place} {key} must be a string")
    is_path = key == "baseline" or (key == "against" and (path.parent / value).exists())
    return _TEXTS[key], str(path.parent / value) if is_path else value
