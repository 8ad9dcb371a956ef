"""Some ids inside the range have no token.

The size of such a vocabulary is less than its highest id plus one. Code that sizes an embedding or a table by the
count comes out short, and tokenizers numbers the next added token into the range that is in use.

Healthy look-alike: RWKV starts at 1, and rank files leave gaps among their special tokens.
"""

from collections.abc import Iterator

import numpy as np

from vocabdb.display import counted, id_ranges
from vocabdb.rules._subject import Report, Subject

ERROR_TEXTS = ("contains holes for indices", "vocabulary indices are not consecutive")
_IDS_KEPT = 1000


def check(subject: Subject) -> Iterator[Report]:
    tokenizer = subject.tokenizer
    ids = tokenizer.tokens["id"].to_numpy()
    # A model's own code may define tokens that no file lists.
    if tokenizer.scheme.raw or subject.bundle.config.has_custom_code or ids[-1] - ids[0] + 1 == len(ids):
        return
    is_missing = np.ones(ids[-1] + 1, bool)
    is_missing[: ids[0]] = is_missing[ids] = False
    is_missing[[lost.id for lost in tokenizer.shadowed if 0 <= lost.id <= ids[-1]]] = (
        False  # repeated-token's
    )
    missing = np.flatnonzero(is_missing)
    if len(missing):
        first = missing[:_IDS_KEPT].tolist()
        yield Report(
            "warning",
            f"{counted(len(missing), 'id')} between {ids[0]} and {ids[-1]} {'has' if len(missing) == 1 else 'have'} "
            f"no token: {id_ranges(first)}.",
            hurts="Anyone who sizes a table by the number of tokens, adds a token, or converts the model.",
            fix="Fill the gaps with placeholder tokens.",
            evidence={"file": subject.bundle.primary.name, "ids": first, "count": len(missing)},
        )
