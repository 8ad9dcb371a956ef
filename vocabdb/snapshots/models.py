"""Merges a pulled snapshot's model revisions into the store. A model of the user's own is never replaced."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from vocabdb.snapshots import Pulled
from vocabdb.snapshots.workbench import Workbench
from vocabdb.store.parquet import arrow_schema
from vocabdb.store.repos import carry_over
from vocabdb.store.tables import TABLES

Row = dict[str, Any]

_MOVED = """SELECT repo, reason FROM their_repos WHERE state = 'renamed'
    AND 'hub:' || repo IN (SELECT origin FROM own_revisions)
    AND 'hub:' || reason IN (SELECT origin FROM their_revisions)"""
# The models that need no thought are left to SQL: those that the store has as they are, and those of which it has
# no trace. `bare` is a name without the prefix that a clash gives it.
_BARE = "regexp_replace(model, '^(hub|snapshot(:[0-9a-f]{16})?):', '')"
_DIFFERENT = f"""SELECT DISTINCT model, {_BARE} AS bare FROM their_revisions
    ANTI JOIN own_revisions USING (model, origin, revision, is_latest, bundle_hash)"""
_IN_DOUBT = f"FROM different WHERE bare <> model OR bare IN (SELECT {_BARE} FROM own_revisions)"
_NEW = "FROM their_revisions SEMI JOIN different USING (model) ANTI JOIN in_doubt USING (model)"
_NAMESAKES = f"""SELECT *, run IN (SELECT run FROM own_runs WHERE command = 'pull') AS is_pulled FROM own_revisions
    WHERE {_BARE} IN (SELECT bare FROM in_doubt)"""
_THEIRS = "FROM their_revisions JOIN in_doubt USING (model) ORDER BY model"


def merge_models(bench: Workbench, result: Pulled) -> None:
    """Merge the model revisions of a pulled snapshot into the store, and record what changed in `result`.

    It leaves two tables in the DuckDB connection `bench`: `arrived`, with the added rows, and `names`, with each model
    name that it changed.
    """
    for row in bench.dicts(_MOVED):
        carry_over(bench.writer, row["repo"], row["reason"])
    bench.refresh("revisions")
    bench.keep("different", _DIFFERENT)
    bench.keep("in_doubt", _IN_DOUBT)
    result.added = bench.column(f"SELECT DISTINCT model FROM ({_NEW}) ORDER BY model")
    merger = _Merger(bench, result)
    for rows in _by_model(bench.dicts(_THEIRS)).values():
        merger.merge(rows)
    bench.lend("merged", pa.Table.from_pylist(merger.rows, arrow_schema(TABLES["revisions"])))
    names = {"model": list(merger.names), "name": list(merger.names.values())}
    bench.lend("names", pa.table(names, pa.schema(dict.fromkeys(names, pa.string()))))
    bench.keep("arrived", f"SELECT * REPLACE (NULL AS row_id, {result.run} AS run) FROM ({_NEW}) UNION ALL FROM merged")
    bench.append("revisions", "FROM arrived")
    models = bench.column("SELECT count(*) FROM their_revisions WHERE is_latest")[0]
    result.unchanged = models - len(result.added) - len(result.updated)


def _by_model(rows: list[Row]) -> dict[str, list[Row]]:
    models: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        models[row["model"]].append(row)
    return models


class _Merger:
    def __init__(self, bench: Workbench, result: Pulled) -> None:
        self.rows: list[Row] = []
        self.names: dict[str, str] = {}
        self._result = result
        self._own_origin = f"snapshot:{bench.writer.manifest.state.get('publisher')}"
        self._own = _by_model(bench.dicts(_NAMESAKES))
        self._taken = {*self._own, *result.added}

    def merge(self, theirs: list[Row]) -> None:
        """Merge `theirs`, a snapshot's revisions of one model, into the store, under a new name if need be."""
        model = theirs[0]["model"]
        origins = {row["origin"] for row in theirs}
        names = list(_names_for(_latest(theirs)))
        known = [*names, theirs[0]["bare"]]
        name = next((name for name in known if any(row["origin"] in origins for row in self._own[name])), None)
        if name is not None:
            self._extend(name, theirs)
        elif not self._is_copy(theirs):
            name = next(name for name in _numbered(names) if name not in self._taken)
            self._taken.add(name)
            self._result.added.append(name)
            self.rows += [row | {"model": name, "run": self._result.run, "row_id": None} for row in theirs]
            self._result.renamed |= {model: name} if name != model else {}
        self.names[model] = name or model

    def _is_copy(self, theirs: list[Row]) -> bool:
        """Return whether the snapshot's model with the revisions `theirs` is one that the user already has.

        That is so for a model from someone's disk with the same files and name as the user's, and for one of the user's
        own that has come back through another's snapshot.
        """
        if all(row["origin"] == self._own_origin for row in theirs) and self._own[theirs[0]["bare"]]:
            return True
        own = {row["bundle_hash"] for row in self._own[theirs[0]["model"]]}
        return all(row["bundle_hash"] in own and not row["origin"].startswith("hub:") for row in theirs)

    def _extend(self, name: str, theirs: list[Row]) -> None:
        own = {row["revision"]: row for row in self._own[name]}
        leader = _leader(_latest(self._own[name]), theirs)
        arriving = {
            row["revision"]: row | {"model": name, "run": self._result.run}
            for row in theirs
            if row["revision"] not in own or _knows_more(row, own[row["revision"]])
        }
        changed = {
            revision: row | {"is_latest": revision == leader}
            for revision, row in (own | arriving).items()
            if revision in arriving or row["is_latest"] != (revision == leader)
        }
        self.rows += [row | {"row_id": own.get(revision, {}).get("row_id")} for revision, row in changed.items()]
        self._result.updated += [name] if changed else []


def _latest(rows: list[Row]) -> Row:
    return max(rows, key=lambda row: row["is_latest"])


def _names_for(row: Row) -> Iterator[str]:
    """Yield the names that a pulled model may take, best first: `NAME`, then one like `hub:NAME`, as in `ingest`."""
    yield row["model"]
    yield f"{row['origin'].partition(':')[0]}:{row['bare']}"
    if not row["origin"].startswith("hub:"):
        yield f"{row['origin']}:{row['bare']}"


def _numbered(names: list[str]) -> Iterator[str]:
    yield from names
    yield from (f"{names[-1]}-{number}" for number in range(2, 2**31))


def _leader(own: Row, theirs: list[Row]) -> str:
    """Return the id of a model's latest revision after a pull: the store's latest (`own`), or the snapshot's."""
    latest = _latest(theirs)
    if own["origin"] != latest["origin"]:
        return str(own["revision"])
    moment = "modified_at" if own["source"] == "hub" and own["modified_at"] and latest["modified_at"] else "ingested_at"
    is_past = own["source"] == "hf-cache" or own["revision"] in (row["revision"] for row in theirs)
    return str(latest["revision"] if is_past or latest[moment] > own[moment] else own["revision"])


def _knows_more(theirs: Row, own: Row) -> bool:
    """Return whether the snapshot's row for a revision (`theirs`) should replace the store's row for it (`own`).

    The local Hub cache holds only some files of a commit, and the publisher may have parsed the files again.
    """
    is_partial = own["source"] == "hf-cache" and theirs["source"] == "hub"
    return bool(theirs["bundle_hash"] != own["bundle_hash"] and (own["is_pulled"] or is_partial))
