"""Some ids inside the vocabulary's range have no token.

The size of such a vocabulary is less than its highest id plus one. Code that sizes an embedding or a table by the count
comes out short, and the tokenizers library gives the next added token an id in the range that is in use.

Healthy look-alike: RWKV starts at 1, and tiktoken's rank files leave gaps among their special tokens.
"""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from vocabdb.check.context import RuleContext
from vocabdb.check.findings import Finding, finding
from vocabdb.check.rule import rule
from vocabdb.edits.added import MOST_PLACEHOLDERS
from vocabdb.edits.vocabulary import blank
from vocabdb.text import counted, listed
from vocabdb_ingest import Tokenizer

_IDS_KEPT = 100_000  # `ranges` has them all


@rule(
    no_repair="vocabdb does not edit this format, or the gap is so wide that an id is more likely wrong.",
    repairs=("special-ids",),
)
def id_gap(context: RuleContext) -> Iterator[Finding]:
    for file, own in context.vocabulary_files():
        gaps = _gaps(context.tokenizer if file.is_primary else own, context)
        if gaps and own.format != "tiktoken":
            first = list(islice(chain(*gaps), _IDS_KEPT))
            count = sum(map(len, gaps))
            ranges = [[gap.start, gap.stop - 1] for gap in gaps]
            shown = listed(["-".join(map(str, dict.fromkeys(ends))) for ends in ranges], 4)
            yield finding(
                "warning",
                f"{file.name} has no token for {counted(count, 'id')} inside its range: {shown}.",
                hurts="Anyone who sizes a table by the token count, adds a token, or converts the model.",
                fix="Fill the gaps with placeholder tokens.",
                evidence={"file": file.name, "ids": first, "ranges": ranges, "count": count},
                edit=blank(file.name, *gaps)
                if own.format in ("tokenizer.json", "vocab.json") and count <= MOST_PLACEHOLDERS
                else None,
            )
            return


def _gaps(tokenizer: Tokenizer, context: RuleContext) -> list[range]:
    ids = tokenizer.tokens["id"].to_numpy()
    # Past the ordinary tokens, code may define tokens that no file lists.
    ends_early = context.has_unlisted_tokens or tokenizer.scheme.raw
    span = tokenizer.vocabulary.table["id"].to_numpy() if ends_early else ids
    if not len(span) or ids[-1] - ids[0] + 1 == len(ids):
        return []
    # A side file may fill a gap, and the id that a repeated key loses belongs to `repeated-token`.
    others = [token.id for token in context.tokenizer.added_tokens] + [lost.id for lost in tokenizer.shadowed]
    taken = np.union1d(ids, np.array(others, np.intp))
    taken = taken[(taken >= span[0]) & (taken <= span[-1])]
    return [range(int(taken[i]) + 1, int(taken[i + 1])) for i in np.flatnonzero(np.diff(taken) > 1)]
