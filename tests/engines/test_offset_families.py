"""Families whose ids are not SentencePiece positions, rebuilt without their tokenizer.json."""

import shutil

import pytest
import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download

from tests.engines.texts import differences
from tests.support.builders import write
from vocabdb_data.probes import PROBES

# tokenizers applies the character map by grapheme, and loses the second of two combining marks.
KNOWN_TO_DIFFER = "combining marks"


@pytest.mark.parametrize(
    ("repo", "file", "class_name", "special"),
    [
        ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model", "XLMRobertaTokenizer", "<mask>"),
        ("google-t5/t5-small", "spiece.model", "T5Tokenizer", "<extra_id_7>"),
    ],
)
def test_sentencepiece_alone_gives_the_ids_of_tokenizer_json(real_hub, db, tmp_path, repo, file, class_name, special):
    folder = write(tmp_path / "model", {"tokenizer_config.json": {"tokenizer_class": class_name}})
    shutil.copy(hf_hub_download(repo, file), folder)
    library = tokenizers.Tokenizer.from_file(hf_hub_download(repo, "tokenizer.json"))
    texts = [text for name, text in PROBES.items() if name != KNOWN_TO_DIFFER]
    texts += [f"Fill {special} in.", "one</s> two"]
    marks = PROBES[KNOWN_TO_DIFFER]
    db.ingest(folder)
    shutil.rmtree(folder)
    assert differences(lambda text: db.encode("model", text), lambda t: library.encode(t).ids, texts) == []
    pieces = sentencepiece.SentencePieceProcessor(hf_hub_download(repo, file)).encode_as_pieces(marks)
    by_name = [library.token_to_id(piece) or library.token_to_id("<unk>") for piece in pieces]
    assert db.encode(f"model:{file}", marks, add_special_tokens=False) == by_name
    assert len(db.token_bytes("model")) == library.get_vocab_size()
