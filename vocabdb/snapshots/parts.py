"""Fetches from a snapshot the tokenizers, vocabularies and other data that its new models need and the store lacks."""

from collections import Counter

from vocabdb.snapshots.index import INDEX_NAME, LARGE_TABLES, Entry, Index, damaged
from vocabdb.snapshots.staging import Staging
from vocabdb.snapshots.vetting import vet_rows
from vocabdb.snapshots.workbench import Workbench, identity_of
from vocabdb.store.connection import paths_sql
from vocabdb.store.tables import KEY_OF, NEEDED, TABLES
from vocabdb.store.verify import EMPTY_MERGES
from vocabdb.text import quoted

# A model opens without the text of a side file, and an empty list of merges has no rows.
_MAY_LACK = {"content_key": "true", "merges_hash": f"key = '{EMPTY_MERGES}'"}
_MISMATCHED = """SELECT model FROM arrived r
    JOIN own_bundles b USING (bundle_hash) JOIN own_tokenizers t ON t.tokenizer_hash = b.tokenizer_hash
    WHERE (r.tokenizer_hash, r.vocab_hash) <> (t.tokenizer_hash, t.vocab_hash) LIMIT 1"""


class PartTaker:
    """Fetches from a snapshot the tokenizers, vocabularies and other data that the pulled models need.

    `seen` are the files that an earlier pull processed. They are fetched again only if the store has since lost data
    from them.
    """

    def __init__(self, bench: Workbench, staging: Staging, index: Index, seen: set[Entry]) -> None:
        self._bench = bench
        self._staging = staging
        self._index = index
        self._seen = seen
        self._place = staging.source.place(INDEX_NAME)

    def stage(self, table: str, with_seen: bool = False) -> list[Entry]:
        """Fetch and validate the snapshot's files of `table`, expose them as the view `their_TABLE`, and return them.

        Files that an earlier pull processed are skipped, unless `with_seen` is set.
        """
        entries = [entry for entry in self._index.of(table) if with_seen or entry not in self._seen]
        self._staging.fetch(entries)
        self._bench.view_theirs(table, [*map(self._staging.path, entries)], self._index.format_version)
        vet_rows(self._bench, table, self._place)
        return entries

    def take_all(self) -> None:
        bench = self._bench
        bench.view("_stored_revisions", "FROM arrived")
        for column, (tables, query) in NEEDED.items():
            if column == "charsmap_hash":  # rows of `handlings` come later, also for the models that were here before
                query += " UNION SELECT derived_hash FROM their_handlings SEMI JOIN own_bundles USING (bundle_hash)"
            bench.keep("needed", f"SELECT DISTINCT key FROM ({query}) needed(key) WHERE key IS NOT NULL")
            bench.keep("missing", f"FROM needed EXCEPT SELECT {column} FROM own_{tables[0]}")
            with_seen = self._is_lost(tables[0])
            for table in tables:
                if table in LARGE_TABLES:
                    self._take_large(table)
                elif TABLES[table].is_mutable:
                    self.stage(table, with_seen)
                else:
                    self._take_small(table, with_seen)
                bench.refresh(table)
                bench.view(f"_stored_{table}", f"FROM own_{table}")
            lacking = (
                f"FROM missing WHERE NOT {_MAY_LACK.get(column, 'false')} EXCEPT SELECT {column} FROM own_{tables[0]}"
            )
            self._refuse_any(bench.column(lacking), f"lacks a row of `{tables[0]}` that its models need:")
        self._refuse_any(bench.column(_MISMATCHED), "gives two tokenizers for")

    def _refuse_any(self, keys: list[str], problem: str) -> None:
        if keys:
            raise damaged(self._place, f"{problem} {quoted(keys[0])}")

    def _is_lost(self, table: str) -> bool:
        """Return whether the store needs a row of `table` that none of the snapshot's new files holds.

        The files that an earlier pull processed must then be fetched again.
        """
        if table in LARGE_TABLES or not self._seen or not self._bench.column("FROM missing LIMIT 1"):
            return False
        self.stage(table)
        return bool(self._bench.column(f"FROM missing EXCEPT SELECT {KEY_OF[table]} FROM their_{table} LIMIT 1"))

    def _take_small(self, table: str, with_seen: bool) -> None:
        bench = self._bench
        is_wanted = f"{KEY_OF[table]} IN (FROM missing)"
        if table == "readings":
            identity = identity_of(table)
            is_wanted = f"content_key IN (FROM needed) AND {identity} NOT IN (SELECT {identity} FROM own_readings)"
        elif not bench.column("FROM missing LIMIT 1"):
            return
        mixed = []
        for entry in self.stage(table, with_seen):
            rows = paths_sql(TABLES[table], [self._staging.path(entry)])
            if bench.column(f"SELECT count(*) FROM ({rows}) WHERE {is_wanted}") == [entry.rows]:
                bench.writer.add_files(table, [self._staging.adopt(entry)])
            else:
                mixed.append(self._staging.path(entry))
        if mixed:
            bench.writer.add_files(
                table, bench.write(table, f"FROM ({paths_sql(TABLES[table], mixed)}) WHERE {is_wanted}")
            )

    def _take_large(self, table: str) -> None:
        bench = self._bench
        missing = set(self._bench.column("FROM missing"))
        entries = [entry for entry in self._index.of(table) if not missing.isdisjoint(entry.keys)]
        holders = Counter(key for entry in entries for key in entry.keys)
        self._refuse_any([key for key in holders if holders[key] > 1], f"has the same data in two files of `{table}`:")
        self._staging.fetch(entries)
        if KEY_OF[table] == "vocab_hash":
            counts = {key: count for entry in entries for key, count in self._staging.rows_by_key[entry].items()}
            sizes = bench.dicts("SELECT vocab_hash AS key, size FROM own_vocabularies WHERE key IN (FROM missing)")
            short = [row["key"] for row in sizes if counts.get(row["key"], 0) != row["size"]]
            self._refuse_any(short, f"has too few or too many rows of `{table}` for the vocabulary")
        for entry in entries:
            is_whole = missing.issuperset(entry.keys)
            path = self._staging.path(entry)
            files = [self._staging.adopt(entry)] if is_whole else bench.write_part_of(table, path, missing)
            bench.writer.add_files(table, files)
