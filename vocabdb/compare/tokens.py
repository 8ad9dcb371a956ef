"""Comparison of two vocabularies token by token: which tokens were moved, added, removed or renamed."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from vocabdb.compare.results import Shift, TokenChange
from vocabdb.store.connection import open_duckdb
from vocabdb.store.views import load_views

_COLUMNS = ["id", "token", "bytes", "kind"]


def paired_changes(first: pa.Table, second: pa.Table) -> list[TokenChange]:
    """Return the tokens that differ between the token tables `first` and `second`.

    The work is done by the SQL macro `diff`, so that the command and the macro always agree.
    """
    with open_duckdb() as connection:
        connection.execute("CREATE MACRO _revision_tokens(side) AS TABLE FROM query_table(side)")
        connection.execute(load_views()["diff"].sql)
        connection.register("side_a", first.select(_COLUMNS)).register("side_b", second.select(_COLUMNS))
        query = "SELECT * FROM diff('side_a', 'side_b') ORDER BY change, id_a, id_b"
        return [TokenChange(*row) for row in connection.execute(query).fetchall()]


def by_id(changes: Sequence[TokenChange]) -> list[TokenChange]:
    """Return `changes` as only moved, added and removed tokens: a relabelled id has lost one token and gained one."""
    found = []
    for change in changes:
        if change.change not in ("relabelled", "merged"):
            found.append(change)
            continue
        found.append(TokenChange("removed", change.bytes, change.id_a, None, change.token_a, None, change.kind_a, None))
        if change.bytes_b is not None:
            found.append(
                TokenChange("added", change.bytes_b, None, change.id_b, None, change.token_b, None, change.kind_b)
            )
    return sorted(found, key=lambda change: (change.change, change.id_a or 0, change.id_b or 0))


def shifts_of(changes: Sequence[TokenChange]) -> list[Shift]:
    """Return the groups of neighbouring tokens in `changes` whose ids moved by the same offset, the largest first."""
    ids_by_offset: dict[int, list[int]] = defaultdict(list)
    for change in changes:
        if change.change == "moved" and change.id_a is not None and change.id_b is not None:
            ids_by_offset[change.id_b - change.id_a].append(change.id_a)
    # Between unrelated vocabularies, scattered tokens share an offset by chance.
    shifts = (
        Shift(offset, len(ids), ids[0], ids[-1])
        for offset, ids in ids_by_offset.items()
        if len(ids) > 2 and ids[-1] - ids[0] < 2 * len(ids)
    )
    return sorted(shifts, key=lambda shift: (-shift.count, shift.first_id))
