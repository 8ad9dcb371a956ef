import pytest

from tests.engines.texts import sample_texts
from tests.support import families
from tests.support.builders import write
from vocabdb.encode.engines import build_encoder, build_excerpt
from vocabdb_ingest import folders_at, read_folder


@pytest.mark.parametrize("family", ["llama", "gpt2", "chat", "bert", "t5"])
def test_an_excerpt_gives_the_ids_of_the_whole(tmp_path, monkeypatch, family):
    monkeypatch.setattr("vocabdb.encode.engines.excerpt._SMALL_VOCABULARY", 0)
    (folder,) = folders_at(write(tmp_path, getattr(families, family)()))
    for tokenizer in filter(None, (file.tokenizer for file in read_folder(folder)[0].files)):
        whole = build_encoder(tokenizer)
        for text in sample_texts([token.token for token in tokenizer.added_tokens])[::3]:
            excerpt = build_excerpt(tokenizer, [text])
            assert (excerpt.is_whole, excerpt.encode(text)) == (False, whole.encode(text))
