"""What the database says about real models, against the real libraries: the corpus, and a folder `wild` beside it."""

import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
import sentencepiece
from tokenizers import Tokenizer

from tests.support.builders import column
from tests.support.sampling import sampled

_CORPUS = Path(os.environ.get("VOCABDB_CORPUS", "no corpus")).resolve()
FOLDERS = sorted(path for root in (_CORPUS, _CORPUS.with_name("wild")) for path in root.glob("*") if path.is_dir())
PRINTABLE = [*map(chr, (*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100))), *"–—‘’“”…€™"]
CONTROLS = [*map(chr, (*range(0x21), 0x7F))]
REWRITABLE = [*"ÉéİſǅﬁＡ²①ｶ한中…ΣЁ\u212b\u200b\u00a0\u3000\x01", "e\u0301"]
SAMPLE = pytest.mark.parametrize("folder", sampled(FOLDERS, 8), ids=lambda path: path.name)


def stored(db, folder):
    if not db.ingest(folder, name="m").stored:
        pytest.skip("have no vocabulary")
    return db.rows("FROM models")[0]


def agreed(answers, key):
    values = [answer[key] for answer in answers]
    return values[0] if values[0] == values[-1] else None


def losses(characters, encode, unknown_id):
    """What is lost of each character between two letters, by the ids alone. It is None where the letter itself is."""
    plain, *framed = encode([f"a{each}a" for each in ("", *characters)])
    if plain is None or not plain or unknown_id in plain:
        return None
    alone = encode(characters)
    found = {}
    for character, inside, own in zip(characters, framed, alone, strict=True):
        if inside is not None and own is not None:
            is_unknown = unknown_id in (*inside, *own)
            found[character] = "unknown token" if is_unknown else "dropped" if inside == plain else None
    return found


def assert_the_same_losses(db, real):
    lost = {row["character"]: row["effect"] for row in db.rows("FROM missing_characters")}
    assert {each: lost.get(each) for each in real if each in PRINTABLE} == {
        each: effect for each, effect in real.items() if each in PRINTABLE
    }
    for row in db.rows("FROM missing_bytes WHERE byte < 128"):
        character = chr(row["byte"])
        if real.get(character) == "dropped" and character in CONTROLS:
            assert row["effect"] in ("dropped", "rewritten by the normalizer"), row
        elif character in real:
            assert (row["effect"] if row["is_loss"] else None) == real[character], row


@SAMPLE
def test_the_facts_are_those_of_transformers(db, releases, folder):
    model = stored(db, folder)

    def ask(texts):
        return [judge.ask(folder=folder, texts=texts, facts=True) for judge in releases.values()]

    def encode(texts):
        first, last = (answer["ids"] for answer in ask(texts))
        return [ids if ids == other else None for ids, other in zip(first, last, strict=True)]

    answers = ask([f"a{each}a" for each in REWRITABLE])
    if model["format"] == "gguf" or any("refusal" in answer for answer in answers) or model["lost_characters"] is None:
        pytest.skip("are not loaded by both releases")
    if added := agreed(answers, "added"):
        assert (model["adds_bos"], model["adds_eos"]) == (added[0] == 1, added[-1] == 1)
    if model["tokenizer_class"] and not (folder / "tokenizer_config.json").exists():
        assert model["tokenizer_class"] == answers[-1]["class"]
    if length := agreed(answers, "max_length"):
        assert model["max_length"] == (length if length < 2**53 else None)
    stops = agreed([{"ids": None} | judge.ask(folder=folder, stops=True) for judge in releases.values()], "ids")
    if stops and any((folder / name).exists() for name in ("config.json", "generation_config.json")):
        assert model["stop_ids"] == sorted({*stops})
    if (real := agreed(answers, "normalized")) and model["format"] != "sentencepiece":
        texts = [f"a{each}a" for each in REWRITABLE]
        assert column(db, "SELECT normalize('m', unnest(?))", [texts]) == real
        rules = "SELECT source, target FROM normalizer_rules WHERE type IN ('derived', 'charsmap') AND source IN ?"
        targets = {row["source"]: row["target"] for row in db.rows(rules, [REWRITABLE])}
        for character, result in zip(REWRITABLE[:-1], real, strict=False):
            assert result.strip("▁ ")[1:-1].replace("▁", " ") == targets.get(character, character), character
    if model["algorithm"] != "WordLevel" and (real := losses(PRINTABLE + CONTROLS, encode, answers[0]["unknown_id"])):
        assert_the_same_losses(db, real)


def files_like(pattern, count):
    files = [path for folder in FOLDERS for path in folder.glob(pattern)]
    return pytest.mark.parametrize("file", sampled(files, count), ids=lambda path: path.parent.name)


@files_like("*tokenizer.json", 5)
def test_the_facts_are_those_of_tokenizers(db, file):
    stored(db, file)
    try:
        real = Tokenizer.from_file(str(file))
    except Exception:  # the library raises no narrower kind
        pytest.skip("are refused by tokenizers")
    real.no_padding()
    texts = [f"a{each}a" for each in REWRITABLE]
    expected = [*map(real.normalizer.normalize_str, texts)] if real.normalizer else texts
    assert column(db, "SELECT normalize('m', unnest(?))", [texts]) == expected
    model = json.loads(real.to_str())["model"]
    unknown_id = model.get("unk_id", real.token_to_id(model.get("unk_token") or ""))

    def encode(text):
        with suppress(Exception):
            return real.encode(text, add_special_tokens=False).ids

    if model["type"] != "WordLevel":
        assert_the_same_losses(db, losses(PRINTABLE + CONTROLS, lambda texts: [*map(encode, texts)], unknown_id) or {})


@files_like("*.gguf", 2)
def test_llama_cpp_gives_the_unknown_token_for_just_the_lost_characters(db, llama, file):
    stored(db, file)
    lost = {*column(db, "SELECT character FROM missing_characters")}
    unknown_ids = column(db, "SELECT id FROM tokens WHERE kind = 'unknown' OR token = '[UNK]'")
    kept = llama.ids(file, " ".join(f"a{each}a {each}" for each in PRINTABLE if each not in lost))
    assert kept and not {*kept} & {*unknown_ids}
    for character in sorted(lost & {*PRINTABLE}):
        assert {*llama.ids(file, f"a{character}a {character}")} & {*unknown_ids}, character


@files_like("*.model*", 5)
def test_the_facts_are_those_of_sentencepiece(db, file):
    if stored(db, file)["format"] != "sentencepiece":
        pytest.skip("are rank files")
    real = sentencepiece.SentencePieceProcessor(str(file))
    texts = [f"a{each}a" for each in REWRITABLE] + ["  two  words "]
    assert column(db, "SELECT normalize('m', unnest(?))", [texts]) == [real.normalize(text) for text in texts]
    assert_the_same_losses(db, losses(PRINTABLE + CONTROLS, real.encode, real.unk_id()) or {})
    for row in db.rows("SELECT id, token, parts('m', id) AS parts FROM tokens WHERE kind = 'normal' AND id % 997 = 0"):
        assert row["parts"] is None or "".join(real.id_to_piece(row["parts"])) == row["token"]


def test_many_models_at_once_get_the_ids_of_each_alone(corpus_db):
    texts = ["1234567", " Hello,  wörld!\n\n\tdef f(x): 東京 🙂", "one</s>two<|endoftext|> ﬁ", ">>fr<<Le chat", ""]
    query = "SELECT model, text, encode(model, text) AS ids FROM models, unnest(?) AS texts(text) ORDER BY model"
    rows = [row for row in corpus_db.rows(query, [texts]) if row["ids"] is not None]
    chosen = sampled(sorted({row["model"] for row in rows}), 12)
    assert len(chosen) >= 12
    for row in (row for row in rows if row["model"] in chosen):
        assert row["ids"] == column(corpus_db, "SELECT encode(?, ?)", [row["model"], row["text"]])[0], row
