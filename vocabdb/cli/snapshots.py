"""The commands `publish` and `pull`."""

import click

from vocabdb.cli.common import open_database, progress_bar, shared_options, wait_option, warn_of_stale_findings
from vocabdb.cli.output import Output, output_options
from vocabdb.text import counted, listed, visible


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
