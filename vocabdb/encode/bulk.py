"""The choice of an encoder for large inputs: the fast gigatoken library if a trial shows that its ids are right.

Otherwise the tokenizer's usual library, against which gigatoken is tried, does the work.
"""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from vocabdb.encode.engines import Encoder, build_encoder, build_excerpt
from vocabdb.encode.probes import added_texts, sampled_tokens
from vocabdb.errors import CannotEncodeError
from vocabdb_data.probes import PROBES
from vocabdb_ingest import Tokenizer

WORTH_A_TRIAL = 1_000_000  # characters; for less, the usual encoder ends before a trial of gigatoken would
_SAMPLED_CHARACTERS, _SAMPLED_TEXTS, _SAMPLED_TOKENS = 12_000, 60, 200


def bulk_encoder(tokenizer: Tokenizer, sample: Sequence[str], size: int) -> Encoder:
    """Return the fastest encoder for an input of about `size` characters, of which `sample` has some texts.

    That is gigatoken if the input is large and it matches the usual encoder on test texts and on the sample.
    """
    if size >= WORTH_A_TRIAL and not tokenizer.settings.cannot_encode:
        from vocabdb.encode.engines.gigatoken import GigatokenEncoder

        with suppress(CannotEncodeError):
            fast = GigatokenEncoder(tokenizer)
            texts = [*_probes(tokenizer), *_ends_of(sample)]
            if fast.encode_each(texts) == build_excerpt(tokenizer, texts).encode_each(texts):
                pa.default_memory_pool().release_unused()
                return fast
    return build_encoder(tokenizer)


def _probes(tokenizer: Tokenizer) -> list[str]:
    return [*PROBES.values(), *added_texts(tokenizer, tokenizer), *sampled_tokens(tokenizer, _SAMPLED_TOKENS)]


def _ends_of(sample: Sequence[str]) -> list[str]:
    """Return the start and the end of texts from all over `sample`, since chat templates put special tokens there."""
    chosen = sample[:: -(-len(sample) // _SAMPLED_TEXTS) or 1]
    length = _SAMPLED_CHARACTERS // (2 * len(chosen) or 1)
    return [end for text in chosen for end in (text[:length], text[-length:])]
