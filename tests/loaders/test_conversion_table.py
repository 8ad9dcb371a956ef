"""Each conversion of the corpus is exact, or refused for the recorded reason.

A row of the record has a model, its format, and its outcome in each format, with `-` for its own.
"""

import re
from pathlib import Path

import pytest

from tests.support.sampling import sampled

FORMATS = ("tokenizer.json", "sentencepiece", "tiktoken", "gguf")
RECORD = Path(__file__).with_name("corpus_conversions.tsv")
TABLE = {name: cells for name, *cells in (line.split("\t") for line in RECORD.read_text("utf-8").splitlines())}


def reason(refusal):
    """The first sentence of a refusal, without ids and releases."""
    brief = re.sub(
        r"^As \S+ it would not be exact\. | [\d.]+(?=,)|(?<= ids) \(.*| \([a-z-]+\)\. "
        r".*| is tokenised as .*|(?<=[a-zA-Z'])\. .*",
        "",
        refusal,
    )
    return f"{brief} gets other ids" if " is tokenised as " in refusal and "'" in brief else brief.rstrip(".")


def test_the_table_has_the_whole_corpus(corpus):
    assert list(TABLE) == sorted(folder.name for folder in corpus.iterdir())


@pytest.mark.parametrize("model", sampled(TABLE, 8))
def test_a_conversion_is_exact_or_refused_as_recorded(corpus, db, llama, tmp_path, model):
    def outcome(to):
        loaders = [llama.program] if to == "gguf" else []
        refusal = db.convert(corpus / model, to, tmp_path / to, loaders=loaders).refusal
        return reason(refusal) if refusal else "exact"

    own = db.overview(corpus / model).format
    assert [own, *("-" if to == own else outcome(to) for to in FORMATS)] == TABLE[model]
