"""The commands that change or copy the database, such as `ingest`, `rm`, `compact` and `export`."""

import sys
from typing import TYPE_CHECKING

import click

from vocabdb.cli.common import (
    CANNOT_RUN,
    FAULTS,
    deep_option,
    notice,
    open_database,
    progress_bar,
    report_failures,
    shared_options,
    wait_option,
    warn_of_stale_findings,
)
from vocabdb.cli.output import Output, output_options
from vocabdb.errors import UsageError
from vocabdb.text import counted, listed, visible

if TYPE_CHECKING:
    from vocabdb.ingest.results import IngestResult
    from vocabdb.store.verify import Damage


scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Parse and check on this Dask cluster.")


@click.command()
@click.argument("sources", nargs=-1, metavar="SOURCE...")
@click.option("--name", metavar="NAME", help="Store it under this name. New content under a name is a new revision.")
@click.option("--hf-cache", is_flag=True, help="Every revision in your Hugging Face cache.")
@click.option("--ollama", is_flag=True, help="Every model in your Ollama store.")
@click.option("--history", is_flag=True, help="Each Hub commit that changed a tokenizer file.")
@deep_option
@scheduler_option
@output_options()
@wait_option
@shared_options
def ingest(
    sources: tuple[str, ...],
    name: str | None,
    hf_cache: bool,
    ollama: bool,
    history: bool,
    deep: bool,
    scheduler: str | None,
    output: Output,
) -> None:
    """Store tokenizers from files, folders, trees, wheels or the Hub.

    Formats are recognised by content: tokenizer.json, SentencePiece, vocab.json (with or without merges.txt),
    vocab.txt, fairseq dictionaries, tiktoken ranks, tekken.json, RWKV World and GGUF.

    A .whl or .zip is read as a tree. For package:NAME==VERSION, pip fetches that wheel from your package index;
    nothing in it is built or run.

    \b
        vocabdb ingest ~/models
        vocabdb ingest openai-community/gpt2 owner/model@v2
        vocabdb ingest package:mistral-common==1.13.1
    """
    from vocabdb.process.heap import keep_freed_memory

    keep_freed_memory()
    with progress_bar("ingesting") as progress:
        result = open_database().ingest(
            *sources,
            name=name,
            hf_cache=hf_cache,
            ollama=ollama,
            history=history,
            deep=deep,
            scheduler=scheduler,
            progress=progress,
        )
    report_failures(result)
    if output.is_for_people:
        output.lines([ingest_summary(result)])
    else:
        output.records(type(result), [result])
    if result.failures:
        sys.exit(FAULTS if result.stored or result.skipped else CANNOT_RUN)


def ingest_summary(result: "IngestResult") -> str:
    names = f" ({visible(listed(list(dict.fromkeys(result.stored))))})" if result.stored else ""
    return f"{len(result.stored):,} stored{names}, {len(result.skipped):,} unchanged, {len(result.failures):,} failed"


@click.command()
@deep_option
@wait_option
@shared_options
def recheck(deep: bool) -> None:
    """Bring stored findings up to date, without the source files."""
    with progress_bar("checking") as progress:
        result = open_database().recheck(deep=deep, progress=progress)
    report_failures(result)
    click.echo(f"{len(result.stored):,} checked again; all findings are {'not ' if result.failures else ''}up to date")
    sys.exit(FAULTS if result.failures else 0)


@click.command()
@click.argument("target", required=False)
@output_options("duckdb")
@shared_options
def export(target: str | None, output: Output) -> None:
    """Write a model's id-to-bytes table, or everything as DuckDB or Parquet.

    The table has a row for every id from 0 to the highest, with null bytes where an id has no token. It also has each
    id's roles, whether generation stops at it, and the model's rule for a leading space. It is JSON unless --format or
    the file's suffix says otherwise.

    \b
        vocabdb export gemma -o gemma.parquet
        vocabdb export -o all.duckdb
        vocabdb export --format parquet -o views
    """
    database = open_database()
    if target is not None and output.format != "duckdb" and not target.endswith(".duckdb"):
        if output.path is not None and output.path.suffix == ".duckdb":
            raise UsageError("a .duckdb file holds the whole database; drop the model's name, or use .parquet")
        Output("json" if output.is_for_people else output.format, output.path).arrow(database.byte_table(target))
        return
    path = output.path or target
    is_folder = output.format == "parquet" and output.path is not None and output.path.suffix != ".parquet"
    if path is None or not (is_folder or output.format in ("table", "duckdb")) or (output.path and target):
        raise UsageError("name a model to export, or for the whole database -o all.duckdb or -f parquet -o FOLDER")
    database.export(path, parquet=is_folder)
    notice(f"wrote {path}")


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME[@REVISION]...")
@wait_option
@shared_options
def rm(names: tuple[str, ...]) -> None:
    """Remove stored models, or single revisions."""
    count = open_database().remove(*names)
    click.echo(f"removed {counted(count, 'revision')}; `vocabdb compact` frees the space")


@click.command()
@click.option("--repair", is_flag=True, help="Derive again what can be derived, and drop the models that lost a part.")
@output_options()
@wait_option
@shared_options
def verify(repair: bool, output: Output) -> None:
    """Check every file of the store against its hash."""
    from vocabdb.store.verify import Damage

    damage = open_database().verify(repair=repair)
    if output.is_for_people:
        intact = ["every file of the database matches its checksum"]
        output.lines(map(visible, _damage_lines(damage, repair)) if damage else intact)
    else:
        output.records(Damage, damage)
    sys.exit(FAULTS if damage else 0)


def _damage_lines(damage: "list[Damage]", is_repaired: bool) -> list[str]:
    models = {model: origin for entry in damage for model, origin in entry.models.items()}
    lines = [f"{entry.file} is {entry.problem}" for entry in damage]
    if any(entry.problem == "unreadable" for entry in damage):
        return [*lines, "An unreadable file may be intact. Check its permissions and the disk, then verify again."]
    step = "It is repaired" if is_repaired else "Run `vocabdb verify --repair`"
    lines.append(
        f"{step}. Then sync, pull or ingest again:" if models else f"{step}. No model needs to be ingested again."
    )
    if any(entry.table == "revisions" for entry in damage):
        lines.append("  (a list of names was lost, so exact copies of these models may be gone too)")
    return lines + [f"  {model}  (from {_place_of(origin)})" for model, origin in models.items()]


def _place_of(origin: str) -> str:
    return "a snapshot" if origin.startswith("snapshot:") else origin.removeprefix("hub:")


@click.command()
@click.option(
    "--grace",
    type=click.FloatRange(0),
    default=0,
    metavar="SECONDS",
    help="Keep superseded files this long, for copies or backups in progress.",
)
@wait_option
@shared_options
def compact(grace: float) -> None:
    """Merge the store's files, and free the space of removed models."""
    done = open_database().compact(grace)
    before = f"{done.files_before:,} files, {done.bytes_before:,} bytes"
    click.echo(f"{before} → {done.files_after:,} files, {done.bytes_after:,} bytes")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False))
@click.option("--local", is_flag=True, help="Also the models from disk, without their paths.")
@output_options()
@wait_option
@shared_options
def publish(folder: str, local: bool, output: Output) -> None:
    """Write the database as static files that others can pull.

    Any web server, bucket or Hub dataset can hold DIR. It gets the public Hub models, and never a gated or
    private one. Publishing into it again adds what is new, and takes out what may no longer be there.

    \b
        vocabdb publish /srv/www/vocabdb
    """
    done = open_database().publish(folder, local=local)
    if not output.is_for_people:
        output.records(type(done), [done])
        return
    whole = f"{counted(done.models, 'model')} in {counted(done.files, 'file')} of {counted(done.bytes, 'byte')}"
    output.lines([f"published {whole}; new: {counted(done.new_files, 'file')} of {counted(done.new_bytes, 'byte')}"])


@click.command()
@click.argument("source")
@output_options()
@wait_option
@shared_options
def pull(source: str, output: Output) -> None:
    """Merge in a snapshot that someone has published.

    SOURCE is a folder, a URL or a Hub dataset id. Your own models are kept. It fetches only what is missing,
    and after a break it carries on.

    \b
        vocabdb pull https://example.org/vocabdb
        vocabdb pull owner/dataset
    """
    database = open_database()
    with progress_bar("pulling", counts_bytes=True) as progress:
        done = database.pull(source, progress=progress)
    if output.is_for_people:
        parts = [_some(done.added, "added"), _some(done.updated, "updated"), f"{done.unchanged:,} unchanged"]
        output.lines([f"{', '.join(parts)}; {counted(done.bytes, 'byte')} fetched"])
    else:
        output.records(type(done), [done])
    warn_of_stale_findings(database)


def _some(names: list[str], verb: str) -> str:
    return f"{len(names):,} {verb}" + (f" ({visible(listed(names))})" if names else "")
