"""Each format's bytes and kinds, on small files."""

import base64
import json
import struct

import pytest
import sentencepiece
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from tests.support.builders import (
    column,
    copy_example,
    example_json,
    rank_file,
    safetensors_bytes,
    with_added,
    write,
    write_gguf,
)
from vocabdb_data import EXAMPLES
from vocabdb_ingest.formats import read_vocabulary_file
from vocabdb_ingest.model.spelling import to_byte_level


def read(content, name=""):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    return read_vocabulary_file(text.encode() if isinstance(text, str) else text, name).tokenizer


def bytes_of(tokenizer):
    return dict(zip(tokenizer.tokens["id"].to_pylist(), tokenizer.tokens["bytes"].to_pylist(), strict=True))


@given(st.lists(st.binary(min_size=1, max_size=8), min_size=1, unique=True))
def test_byte_level_spellings_come_back_as_their_bytes(values):
    model = {
        "type": "BPE",
        "vocab": {to_byte_level(value): i for i, value in enumerate(values)},
        "merges": [],
    }
    tokenizer = read({"model": model, "decoder": {"type": "ByteLevel"}})
    assert tokenizer.tokens["bytes"].to_pylist() == values
    texts = [value.decode() if value.decode(errors="ignore").encode() == value else None for value in values]
    assert tokenizer.tokens["text"].to_pylist() == texts


@given(st.text(min_size=1))
def test_the_byte_table_is_the_librarys(text):
    splitter = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    assert to_byte_level(text.encode()) == splitter.pre_tokenize_str(text)[0][0]


@given(st.lists(st.tuples(st.sampled_from(["a", "b", "X", "Y", "Z", ""]), st.integers(0, 9)), max_size=6))
def test_added_tokens_get_the_librarys_ids(declared):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    document = {
        "version": "1.0",
        "model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []},
        "added_tokens": [{"id": i, "content": content, **flags} for content, i in declared],
    }
    tokens = read(document).tokens
    ours = dict(zip(tokens["token"].to_pylist(), tokens["id"].to_pylist(), strict=True))
    assert ours == tokenizers.Tokenizer.from_str(json.dumps(document)).get_vocab()


@pytest.mark.parametrize(
    ("model", "algorithm", "expected"),
    [
        ({"vocab": {"ca": 0, "t</w>": 1}, "merges": [], "end_of_word_suffix": "</w>"}, "BPE", [b"ca", b"t "]),
        ({"vocab": {"cat": 0, "##s": 1}, "max_input_chars_per_word": 9}, "WordPiece", [b" cat", b"s"]),
        ({"vocab": {"cat": 0, "dog": 1}}, "WordLevel", [b" cat", b" dog"]),
        ({"vocab": [["a", -1.0], ["<0x0A>", -2.0]], "byte_fallback": True}, "Unigram", [b"a", b"\n"]),
        ({"vocab": [["a", -1.0], ["<0x0A>", -2.0]]}, "Unigram", [b"a", b"<0x0A>"]),
    ],
)
def test_a_model_with_no_type(model, algorithm, expected):
    tokenizer = read({"model": model})
    assert (tokenizer.algorithm, tokenizer.tokens["bytes"].to_pylist()) == (algorithm, expected)


def test_both_spellings_of_merges_are_one_part():
    strings, pairs = read(example_json("byte-level")), read(example_json("merges-as-pairs"))
    assert (strings.merges.key, strings.vocabulary.key) == (pairs.merges.key, pairs.vocabulary.key)


def test_a_file_that_the_library_refuses_is_still_stored(db, tmp_path):
    document = example_json()
    document["model"]["merges"].append("no such")
    with pytest.raises(Exception, match="out of vocabulary"):
        tokenizers.Tokenizer.from_str(json.dumps(document))
    db.ingest(write(tmp_path / "broken", {"tokenizer.json": document}))
    assert column(db, "SELECT result FROM merges ORDER BY rank DESC LIMIT 1") == ["nosuch"]


def test_sentencepiece_agrees_with_its_library():
    path = EXAMPLES / "base" / "tokenizer.model"
    library = sentencepiece.SentencePieceProcessor(model_file=str(path))
    anchor = library.piece_to_id("a")
    for row in read(path.read_bytes()).tokens.to_pylist()[3:]:
        assert (row["token"], row["score"]) == (library.id_to_piece(row["id"]), library.get_score(row["id"]))
        assert (row["kind"] == "byte") == library.is_byte(row["id"])
        if row["text"] is not None:
            assert library.decode([anchor, row["id"]]) == "a" + row["text"]


@pytest.mark.parametrize(
    ("tokenizer_class", "expected"),
    [
        ("XLMRobertaTokenizer", {1: "<pad>", 3: "<unk>", 4: "<0x00>", 513: "<mask>"}),
        ("T5Tokenizer", {3: "<0x00>", 512: "<extra_id_99>", 611: "<extra_id_0>"}),
        ("CamembertTokenizer", {4: "<unk>NOTUSED", 7: "<0x00>", 516: "<mask>"}),
    ],
)
def test_family_offsets(db, tmp_path, tokenizer_class, expected):
    files = {
        "spiece.model": (EXAMPLES / "base" / "tokenizer.model").read_bytes(),
        "tokenizer_config.json": {"tokenizer_class": tokenizer_class},
    }
    names = {row["id"]: row["token"] for row in db.tokens(write(tmp_path / "m", files)).to_pylist()}
    assert {token_id: names[token_id] for token_id in expected} == expected


def test_vocab_txt_splits_only_at_line_feeds():
    tokenizer = read("[PAD]\n[UNK]\n[unused0]\na\u2028b\n\x85\n##s\n")
    assert tokenizer.tokens["token"].to_pylist() == ["[PAD]", "[UNK]", "[unused0]", "a\u2028b", "\x85", "##s"]
    assert tokenizer.tokens["kind"].to_pylist() == [
        "special",
        "unknown",
        "unused",
        "normal",
        "normal",
        "normal",
    ]


def test_a_fairseq_dictionary_starts_after_four_specials(db, tmp_path):
    folder = write(tmp_path / "m", {"vocab.txt": "ca@@ 9\nt 5\n", "bpe.codes": "c a 9\n"})
    assert db.token_bytes(folder) == [b"<s>", b"<pad>", b"</s>", b"<unk>", b"ca", b"t "]


def test_a_speech_alphabet_has_its_delimiter_for_a_space():
    assert bytes_of(read({"<pad>": 0, "|": 1, "E": 2})) == {0: b"<pad>", 1: b" ", 2: b"E"}


def test_ranks_of_no_known_family_have_no_specials():
    tokenizer = read(rank_file([b"\xff\xfe"]))
    assert (tokenizer.size, tokenizer.layer, bytes_of(tokenizer)[256]) == (257, (), b"\xff\xfe")


def test_tekken_ids_follow_the_specials_and_stop_at_the_size():
    ranks = [{"rank": i, "token_bytes": base64.b64encode(bytes([i])).decode()} for i in range(50)]
    config = {"pattern": ".", "default_vocab_size": 40, "default_num_special_tokens": 30}
    values = bytes_of(read({"config": config, "vocab": ranks}))
    assert (len(values), values[3], values[25], values[31]) == (40, b"[INST]", b"<SPECIAL_25>", b"\x01")


def test_rwkv_tells_a_string_from_bytes():
    assert bytes_of(read("1 '\\x80' 2\n2 b'\\x80' 1\n3 ' a b' 4\n")) == {
        1: b"\xc2\x80",
        2: b"\x80",
        3: b" a b",
    }


def test_gguf_from_the_reference_writer(db, tmp_path):
    tokens = ["<unk>", "<s>", "<0x0A>", "▁a", "\n", "[PAD5]"]
    db.ingest(write_gguf(tmp_path / "m.gguf", tokens, types=[2, 3, 6, 1, 4, 4], rows=8, bos=1))
    assert column(db, "SELECT bytes FROM tokens ORDER BY id") == [
        b"<unk>",
        b"<s>",
        b"\n",
        b" a",
        b"\n",
        b"[PAD5]",
    ]
    kinds = ["unknown", "special", "byte", "normal", "added", "unused"]
    assert column(db, "SELECT kind FROM tokens ORDER BY id") == kinds
    assert db.rows("SELECT vocab_size, embedding_rows FROM models") == [{"vocab_size": 5, "embedding_rows": 8}]


@pytest.mark.parametrize(("version", "order"), [(1, "<"), (2, "<"), (3, "<"), (3, ">")])
def test_each_gguf_version_and_byte_order(version, order):
    def size(number):
        return struct.pack(order + ("I" if version == 1 else "Q"), number)

    def string(text):
        return size(len(text.encode())) + text.encode()

    def u32(number):
        return struct.pack(order + "I", number)

    content = b"GGUF" + u32(version) + size(0) + size(2) + string("tokenizer.ggml.model") + u32(8) + string("llama")
    content += string("tokenizer.ggml.tokens") + u32(9) + u32(8) + size(2) + string("▁a") + string("b")
    assert bytes_of(read(content)) == {0: b" a", 1: b"b"}


def test_a_large_gguf_is_read_only_to_its_header(db, tmp_path):
    path = write_gguf(tmp_path / "m.gguf", ["a", "b"])
    with path.open("r+b") as stream:
        stream.truncate(50 << 30)  # sparse, and far more than could be read or hashed in a test
    db.ingest(path)
    assert db.rows("SELECT size, sha256 FROM files") == [{"size": 50 << 30, "sha256": None}]


def test_each_claim_keeps_its_file(db, tmp_path):
    files = {
        "special_tokens_map.json": {"eos_token": {"content": "<unk>"}},
        "config.json": {"text_config": {"vocab_size": 640, "eos_token_id": 1}},
        "generation_config.json": {"eos_token_id": [2, 9]},
        "chat_template.jinja": "hi\r\n",
    }
    db.ingest(write(copy_example("base", tmp_path / "m"), files))
    claims = column(db, "SELECT [claimed_by, id::TEXT] FROM special_tokens WHERE role = 'eos' ORDER BY ALL")
    assert claims == [
        ["config.json", "1"],
        ["generation_config.json", "2"],
        ["generation_config.json", "9"],
        ["special_tokens_map.json", "0"],
        ["tokenizer_config.json", "2"],
    ]
    assert column(db, "SELECT embedding_rows FROM models") == [640]
    assert column(db, "SELECT template FROM chat_templates") == ["hi"]


def test_a_tensor_shape_outranks_the_config(db, tmp_path):
    index = {"weight_map": {"model.embed_tokens.weight": "model-00002-of-00002.safetensors"}}
    files = {
        "model.safetensors.index.json": index,
        "model-00001-of-00002.safetensors": safetensors_bytes(7, "model.norm.weight"),
        "model-00002-of-00002.safetensors": safetensors_bytes(576),
    }
    assert db.overview(write(copy_example("base", tmp_path / "m"), files)).embedding_rows == 576


def test_a_checkpoints_pickle_is_never_run(db, tmp_path):
    import zipfile

    marker = tmp_path / "ran"
    folder = write(tmp_path / "m", {"tokenizer.json": with_added(example_json())})
    with zipfile.ZipFile(folder / "pytorch_model.bin", "w") as archive:
        archive.writestr("archive/data.pkl", f"cos\nmkdir\n(V{marker}\ntR.")
    assert db.overview(folder).embedding_rows is None
    assert not marker.exists()
