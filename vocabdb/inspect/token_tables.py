"""One model's tokens as Arrow tables, for the `tokens` and `export` commands."""

from collections import defaultdict
from collections.abc import Sequence

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vocabdb.errors import QueryError
from vocabdb.loaders.default import load_default, stop_ids_of
from vocabdb.store.connection import open_duckdb
from vocabdb_ingest import Model


def tokens_where(
    model: Model,
    conditions: Sequence[str],
    kinds: Sequence[str],
    ids: tuple[int, int] | None,
    duplicates: bool,
) -> pa.Table:
    """Return the tokens of `model` that meet all the SQL `conditions` and the other filters, in id order.

    The kind `special` also takes in an unknown token that is marked as special. `ids` is an inclusive range, and
    `duplicates` keeps only tokens whose bytes another id also has.
    """
    tokens = model.tokenizer.tokens
    if kinds:
        flagged = [token.id for token in model.tokenizer.layer if token.special and "special" in kinds]
        tokens = tokens.filter(pc.field("kind").isin(list(kinds)) | pc.field("id").isin(pa.array(flagged, pa.int32())))
    if ids is not None:
        tokens = tokens.filter((pc.field("id") >= ids[0]) & (pc.field("id") <= ids[1]))
    if duplicates:
        twins = [token_id for group in model.tokenizer.duplicates for token_id in group.ids]
        tokens = tokens.filter(pc.field("id").isin(pa.array(twins, pa.int32())))
    if not conditions:
        return tokens
    query = f"SELECT * FROM tokens WHERE ({') AND ('.join(conditions)}) ORDER BY id"
    with open_duckdb(enable_external_access=False) as connection:
        try:
            return connection.register("tokens", tokens).sql(query).to_arrow_table()
        except duckdb.Error as error:
            raise QueryError(f"the search cannot be run: {error}") from error


def by_id(model: Model) -> pa.Table:
    """Return the `id`, `bytes` and `kind` of each id up to the highest, with nulls where an id has no token."""
    tokens = model.tokenizer.tokens
    ids = pa.array(np.arange(tokens["id"][-1].as_py() + 1, dtype=np.int32))
    return tokens.select(["bytes", "kind"]).take(pc.index_in(ids, tokens["id"])).add_column(0, "id", ids)


def byte_table(model: Model) -> pa.Table:
    """Return `by_id` with what else an engine needs: each id's roles, where to stop, and the leading space."""
    table = by_id(model)
    roles: dict[int | None, set[str]] = defaultdict(set)
    for claim in model.model_files.claims:
        roles[claim.id].add(claim.role)
    by_row = [sorted(roles.get(token_id, ())) for token_id in range(len(table))]
    leading_space = pa.scalar(load_default(model).traits().leading_space, pa.string())
    return (
        table.append_column("roles", pa.array(by_row, pa.list_(pa.string())))
        .append_column("is_stop", pc.is_in(table["id"], pa.array(stop_ids_of(model), pa.int32())))
        .append_column("leading_space", pa.repeat(leading_space, len(table)))
    )
