"""Which tokens moved, came, went or were renamed."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.compare.results import Shift, TokenChange
from vocabdb.store.connection import open_duckdb
from vocabdb.views import load_views

_COLUMNS = ["id", "token", "bytes", "kind"]


def paired_changes(first: pa.Table, second: pa.Table) -> list[TokenChange]:
    """By the SQL macro `diff`, laid over these two tables, so that the two always agree."""
    with open_duckdb() as connection:
        connection.execute("CREATE MACRO _revision_tokens(side) AS TABLE FROM query_table(side)")
        connection.execute(load_views()["diff"].sql)
        connection.register("side_a", first.select(_COLUMNS)).register("side_b", second.select(_COLUMNS))
        query = "SELECT * FROM diff('side_a', 'side_b') ORDER BY change, id_a, id_b"
        return [TokenChange(*row) for row in connection.execute(query).fetchall()]


def relabelled(first: pa.Table, second: pa.Table, ids: Sequence[int]) -> list[TokenChange]:
    wanted = pa.array(ids, pa.int32())
    rows_a, rows_b = (side.filter(pc.is_in(side["id"], wanted)).to_pylist() for side in (first, second))
    return [
        TokenChange(
            "relabelled",
            a["bytes"],
            a["id"],
            b["id"],
            a["token"],
            b["token"],
            a["kind"],
            b["kind"],
            b["bytes"],
        )
        for a, b in zip(rows_a, rows_b, strict=True)
    ]


def shifts_of(changes: Sequence[TokenChange]) -> list[Shift]:
    """The offsets that several tokens in a row share, the commonest first."""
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
