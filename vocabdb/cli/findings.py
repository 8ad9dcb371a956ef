"""The layout of `check`'s findings, as text for the terminal and as annotations for GitHub Actions."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vocabdb.check.chat_examples import example_of
from vocabdb.check.findings import OWN_CODE, SEVERITIES, CheckResult, Finding
from vocabdb.cli.common import Command
from vocabdb.cli.table import wrapped
from vocabdb.text import command_line, copy_name, counted, visible
from vocabdb_ingest import TOKENIZER_CONFIG, is_template_file

if TYPE_CHECKING:
    from vocabdb.datasets.audit.results import DataFinding


_COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}
_KEYS = {
    "saved-truncation": ("truncation", "padding"),
    "saved-dropout": ("dropout",),
    "split-rule-differs": ("pre_tokenizer",),
    "spelling-contradicts-pipeline": ("pre_tokenizer",),
    "leading-space-mismatch": ("Prepend", "Metaspace", "normalizer"),
    "class-contradicts-file": ("tokenizer_class",),
    "stop-token-undeclared": ("eos_token_id", "eos_token"),
    "wrapping-mismatch": ("post_processor",),
    "broken-merge": ("merges",),
    "missing-unk": ("unk_token", "unk_id"),
    "unreachable-token": ("pre_tokenizer",),
    "text-not-preserved": ("normalizer",),
}
_FROM_THE_BASE = ("differs-from-base", "hidden-instruction", "reaches-into-python")  # their repairs copy from it


def fail_on_option(command: Command) -> Command:
    choices = click.Choice([*SEVERITIES, "never"])
    described = "Exit 1 from this severity up."
    return click.option("--fail-on", type=choices, default="error", show_default=True, help=described)(command)


def is_failing(findings: "Sequence[Finding | DataFinding]", fail_on: str) -> bool:
    failing = () if fail_on == "never" else SEVERITIES[: [*map(str, SEVERITIES)].index(fail_on) + 1]
    return any(finding.severity in failing for finding in findings)


def tally(findings: "Sequence[Finding | DataFinding]") -> str:
    counts = {severity: sum(finding.severity == severity for finding in findings) for severity in SEVERITIES}
    return ", ".join(counted(count, severity) for severity, count in counts.items() if count) or "no findings"


def finding_lines(model: CheckResult, shows_notes: bool, shown: dict[str, str]) -> Iterator[str]:
    """Yield what `check` prints for one model: the verdict, its facts, each fault, and the names of its notes.

    `shown` has the model under which each finding's text was first printed, and gains this model's.
    """
    yield f"{click.style(visible(model.model), bold=True)} ({visible(model.description)}): {verdict_of(model)}"
    yield from _fact_lines(model)
    yield from _lines_in_full(model.findings if shows_notes else model.faults, model.model, shown)
    if not shows_notes:
        yield from _note_lines(model)


def _lines_in_full(findings: Sequence[Finding], name: str, shown: dict[str, str]) -> Iterator[str]:
    """Yield each of the `findings` of the model `name`, or only its label if another model's had the same text."""
    repeated: dict[str, list[str]] = {}
    for finding in findings:
        lines = full_finding(finding)
        first = shown.setdefault("\n".join(lines), name)
        if first == name:
            yield from ["", *lines]
        else:
            repeated.setdefault(first, []).append(finding_label(finding))
    if findings:
        yield ""
    for first, labels in repeated.items():
        yield f"As in {visible(first)}: {', '.join(labels)}"


def _note_lines(model: CheckResult) -> Iterator[str]:
    """Yield the names of the model's notes, and why some rules could not run."""
    notes = dict.fromkeys(finding.rule for finding in model.findings if finding.severity == "note")
    if notes:
        yield _labelled("Notes", f"{', '.join(notes)} (--notes)")
    # No option makes a model's own code run, and the line on its readers already says that they are not known.
    # Of the other reasons, one that names an option helps most.
    reasons = [reason for reason in model.not_checked.values() if OWN_CODE not in reason]
    if reasons and "not-checked" in notes:
        yield _labelled("Could not run", next((reason for reason in reasons if "--" in reason), reasons[0]))


def _fact_lines(model: CheckResult) -> Iterator[str]:
    facts = model.summary
    if facts is None:
        return
    if facts.read_by:
        yield _labelled("Read by", facts.read_by)
    if facts.not_read_by:
        yield _labelled("Not by", facts.not_read_by)
    template = "Has a chat template" if facts.chat_template else "Has no chat template"
    yield wrapped(
        visible(f"{template}. Duplicates: {facts.duplicates}. Missing bytes: {facts.missing_bytes}."), "", "  "
    )


def scope_lines(model: CheckResult, is_in_full: bool) -> list[str]:
    text = str(model.scope) if is_in_full else model.scope.in_short and f"Not examined: {model.scope.in_short}"
    return [click.style(wrapped(visible(text), "", "  "), dim=True)] if text else []


def _labelled(label: str, text: str) -> str:
    return wrapped(visible(text), f"{label}: ", "  ")


def verdict_of(model: CheckResult) -> str:
    faults = model.faults
    parts = [tally(faults) if faults else f"no {'new ' if model.known else ''}faults found"]
    if model.not_checked:
        parts.append(f"{counted(len(model.not_checked), 'rule')} could not run")
    if model.known:
        parts.append(f"{model.known:,} more in the baseline")
    colour = "green" if model.is_whole else "blue"
    return click.style("; ".join(parts), fg=_COLOURS[faults[0].severity] if faults else colour, bold=True)


def finding_label(finding: "Finding | DataFinding") -> str:
    severity = click.style(finding.severity, fg=_COLOURS[finding.severity], bold=True)
    return f"{severity} {click.style(finding.rule, bold=True)}"


def full_finding(finding: Finding) -> list[str]:
    return [
        finding_label(finding),
        wrapped(visible(finding.message), "  "),
        *(
            wrapped(visible(text), click.style(f"  {label}: ".ljust(9), dim=True))
            for label, text in example_of(finding)
        ),
        wrapped(visible(finding.hurts), click.style("  Hurts: ", dim=True)),
        wrapped(visible(finding.fix), click.style("  Fix:   ", dim=True)),
    ]


def annotation_lines(model: CheckResult) -> Iterator[str]:
    for finding in model.findings:
        properties = {"title": f"{finding.rule} ({model.model})"}
        if model.folder is not None:
            path, line = place_of(finding, model.folder, model.primary_file or "")
            properties = (
                {"file": os.path.relpath(path).replace(os.sep, "/")}
                | ({"line": str(line)} if line else {})
                | properties
            )
        listed = ",".join(
            f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
        )
        level = "notice" if finding.severity == "note" else finding.severity
        yield f"::{level} {listed}::{_escaped(finding.message)}%0AFix: {_escaped(finding.fix)}"


def _escaped(text: str) -> str:
    return visible(text).replace("%", "%25")


def place_of(finding: Finding, folder: Path, primary: str) -> tuple[Path, int | None]:
    """Return the file in `folder` and the line number that `finding` is about.

    The line is None for a binary file, and 1 if nothing more exact is found. `primary` names the main vocabulary file,
    which is the fallback.
    """
    evidence = finding.evidence
    claimed = [claim["file"] for claim in evidence.get("claims", ())]
    names = [*filter(None, [evidence.get("file")]), *evidence.get("files", ()), *claimed]
    paths = [folder / name for name in (*names, primary, TOKENIZER_CONFIG) if (folder / name).is_file()] or [
        folder / primary
    ]
    texts = {path: path.read_text("utf-8", "replace") for path in paths if path.suffix in (".json", ".txt")}
    if is_template_file(paths[0].name):
        return paths[0], evidence.get("line") or 1
    for word in _words(finding) if paths[0].suffix != ".gguf" else ():
        spellings = "|".join(re.escape(json.dumps(word, ensure_ascii=escapes)) for escapes in (False, True))
        for path, text in texts.items():
            if found := re.search(f"(?:{spellings})(?!: null)", text) or re.search(spellings, text):
                return path, text.count("\n", 0, found.start()) + 1
    return paths[0], 1 if paths[0] in texts else None


def _words(finding: Finding) -> Iterator[str]:
    """Yield the JSON keys and tokens to search a file for in order to locate `finding`, the most specific first."""
    evidence = finding.evidence
    yield from filter(None, [evidence.get("key")])
    yield from (f"{claim['role']}_token_id" for claim in evidence.get("claims", ()))
    is_of_template = finding.rule.startswith("template-") or "template" in evidence
    yield from ("chat_template",) if is_of_template else _KEYS.get(finding.rule, ())
    yield from re.findall(r'"([a-z]+(?:_[a-z]+)+|legacy)"', finding.fix)
    yield from ("merges",) if "merges" in str(evidence.get("features")) else ()
    yield from (token for token in evidence.get("tokens", ())[:3] if isinstance(token, str))
    yield from (
        name
        for token in evidence.get("tokens", ())[:1]
        if isinstance(token, dict)
        for name in token.values()
        if isinstance(name, str)
    )


def next_step_lines(result: CheckResult, options: Sequence[str] = (), covers_notes: bool = False) -> Iterator[str]:
    """Yield the `fix` command that repairs the findings, or if none can be repaired, an `explain` command.

    A model with no fault gets neither. `options` are the arguments of `check` that `fix` needs too. With
    `covers_notes`, a model that has only notes gets a command as well.
    """
    faults = result.faults
    wanted = faults or (list(result.findings) if covers_notes else [])
    if repairable := [found for found in wanted if found.repair != "none"]:
        commands = list(_fix_commands(result, repairable, options))
        only = f"this {wanted[0].severity}"
        share = only if len(wanted) == 1 else "these" if repairable == wanted else f"{len(repairable)} of these"
        choice = ", run the line that trusts the file which the weights were trained with" if commands[1:] else ""
        yield from _step(f"To repair {share}{choice}:", commands)
    elif faults:
        reason = f"`vocabdb fix` cannot repair {'this' if len(faults) == 1 else 'these'}. {faults[0].why_none}"
        yield from _step(f"{reason.strip()} To read more:", [["explain", faults[0].rule]])


def _step(sentence: str, commands: Sequence[Sequence[str]]) -> list[str]:
    lines = (visible(command_line("vocabdb", *command)) for command in commands)
    return ["", wrapped(visible(sentence)), *(f"  {click.style(line, bold=True)}" for line in lines)]


def _fix_commands(result: CheckResult, repairable: Sequence[Finding], options: Sequence[str]) -> Iterator[list[str]]:
    """Yield the arguments of a `fix` command. If two files disagree, yield one command with `--trust` for each."""
    from vocabdb.check.rules import RULE_NAMES

    # An error with no repair stops a `fix` of everything, and that also leaves notes alone.
    is_blocked = any(found.severity == "error" and found.repair == "none" for found in result.findings)
    is_partial = is_blocked or repairable[0].severity == "note" or len(result.rules) < len(RULE_NAMES)
    select = ["--select", ",".join(dict.fromkeys(found.rule for found in repairable))] if is_partial else []
    uses = [word for use in result.uses for word in ("--use", use)]
    for trusted in _to_trust(result, repairable) or [""]:
        trust = ["--trust", trusted] if trusted else []
        rest = [*select, *uses, *options, "--into", copy_name(result.model), *trust]
        yield ["fix", *rest, "--", result.model] if result.model.startswith("-") else ["fix", result.model, *rest]


def _to_trust(result: CheckResult, repairable: Sequence[Finding]) -> Sequence[str]:
    if result.against and any(found.rule in _FROM_THE_BASE for found in repairable):
        return [result.against]
    return result.trustable if any(found.repair == "choice" for found in repairable) else ()
