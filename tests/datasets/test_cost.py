import csv
import os
import random

import pytest
import tokenizers
from transformers import AutoTokenizer

import vocabdb
from tests.engines.texts import sample_texts
from tests.support import families
from tests.support.builders import write
from tests.support.data_sets import chats, saved
from tests.support.families import without
from tests.support.faults import with_json
from vocabdb.datasets.cost.cutting import Cutter
from vocabdb.encode.engines import build_encoder
from vocabdb_data.probes import PROBES

MODELS = {name: getattr(families, name) for name in ("llama", "gpt2", "chat", "ranks", "bert", "t5")}
MODELS["pieces"] = lambda: {"tokenizer.model": families.llama()["tokenizer.model"]}
MODELS["unigram pieces"] = lambda: {"spiece.model": families.unigram_pieces()}


def assert_cuts_change_nothing(tokenizer, piece):
    parts = sample_texts([token.token for token in tokenizer.added_tokens[:4]])
    text = "".join(random.Random(0).choices([*parts, " ", "\n", "\r\n"], k=120))
    encoder = build_encoder(tokenizer)
    pieces = list(Cutter(encoder, piece).pieces(text[start : start + 333] for start in range(0, len(text), 333)))
    assert len(pieces) > 5
    assert [i for each in pieces for i in encoder.encode(each.text)[each.skipped :]] == encoder.encode(text)


@pytest.mark.parametrize("name", MODELS)
def test_pieces_give_the_ids_of_the_whole(db, tmp_path, name):
    assert_cuts_change_nothing(db._resolver.one(write(tmp_path, MODELS[name]())).tokenizer, 20)


@pytest.mark.parametrize(
    "name",
    ["llama2", "gemma", "clip", "gpt1", "deepseek-v3", "rwkv-world", "bert-chinese", "phi3-mini", "tiktoken-o200k"],
)
def test_pieces_give_the_ids_of_the_whole_in_real_models(corpus_db, name):
    assert_cuts_change_nothing(corpus_db._resolver.one(name).tokenizer, 20)


def test_a_long_file_has_the_librarys_count(db, tmp_path):
    text = "\r\n".join(random.Random(0).choices([*PROBES.values()], k=6000))
    folder = write(tmp_path / "model", families.chat())
    write(tmp_path, {"text.txt": "\ufeff" + text})
    (cost,) = db.cost(tmp_path / "text.txt", models=[folder])
    wanted = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    assert (cost.text, cost.tokens, cost.bytes, cost.lost) == ("text.txt", len(wanted), len(text.encode()), 0)


@pytest.mark.parametrize(
    "name",
    [
        "hub:openai-community/gpt2",
        "hub:FacebookAI/xlm-roberta-base",
        "hub:google/flan-t5-small",
        "tiktoken-cl100k",
        "llama2",
    ],
)
def test_the_published_counts(real_hub, corpus, tmp_path, name):
    """Petrov, La Malfa, Torr and Bibi (2023), on FLORES-200."""
    with (corpus.parent / "reference" / "texts-published.tsv").open() as stream:
        published = {
            f"{r['text']}.txt": int(r["tokens"]) for r in csv.DictReader(stream, delimiter="\t") if r["model"] == name
        }
    write(
        tmp_path / "texts",
        {file: (corpus.parent / "texts" / file).read_bytes().replace(b"\n", b" ") for file in published},
    )
    with vocabdb.connect(tmp_path / "db") as database:
        costs = database.cost(tmp_path / "texts", models=[name[4:] if name.startswith("hub:") else corpus / name])
    assert {cost.text: cost.tokens for cost in costs} == published and len(published) == 15


def test_a_model_that_loses_text_never_ranks_first(cli, tmp_path):
    chat = families.chat()
    dropping = with_json(chat, normalizer={"type": "Replace", "pattern": {"String": "ꙮ"}, "content": ""})
    models = {"unknown": families.t5(), "dropping": dropping, "keeping": chat}
    options = [word for name, files in models.items() for word in ("--model", write(tmp_path / name, files))]
    rows = cli("cost", *options, "--format", "json", stdin="it ꙮꙮꙮ is    a").json
    found = [(os.path.basename(row["model"]), row["unknown"], row["lost"]) for row in rows]
    assert found == [("keeping", 0, 0), ("dropping", 0, 9), ("unknown", 1, 3)]
    assert rows[0]["tokens"] > max(row["tokens"] for row in rows[1:]) and rows[0]["text"] == "stdin"


def test_each_stored_tokenizer_is_counted_once_on_the_sample(cli, db, tmp_path):
    chat = families.chat()
    folders = {"a": chat, "b": chat, "c": without(chat, "config.json"), "d": families.llama()}
    db.ingest(*(write(tmp_path / name, files) for name, files in folders.items()))
    rows = cli("cost", "--format", "json").json
    assert {(row["model"], *row["also"]) for row in rows} == {("a", "b", "c"), ("d",)}
    english, thai = (next(row for row in rows if (row["text"], row["model"]) == (t, "a")) for t in ("English", "Thai"))
    assert (english["ratio"], thai["ratio"]) == (1, round(thai["tokens"] / english["tokens"], 3))
    assert "█" in cli("cost").out


def test_the_table_has_ratios_only_between_texts(cli, tmp_path):
    model, texts = write(tmp_path / "model", families.chat()), write(tmp_path / "texts", {"a": "it", "b": "it reads"})
    headings = [
        cli("cost", *given, "--model", model).out.split("\n")[1].split()[-1] for given in ([texts / "a"], [texts])
    ]
    assert headings == ["bytes/token", "ratio"]


def test_a_folder_is_counted_without_what_is_no_text(cli, tmp_path):
    model = write(tmp_path / "model", families.chat())
    texts = write(tmp_path / "texts", {"a.txt": "it", "b/a.txt": "", "c.png": b"\x89\xff", ".git/d": "x"})
    ran = cli("cost", texts, "--model", model, "--format", "json")
    assert [(row["text"], row["bytes"]) for row in ran.json] == [("a.txt", 2), ("b/a.txt", 0)] and "c.png" in ran.err
    for file, words in (("c.png", "save it as UTF-8"), ("absent", "check the path")):
        ran = cli("cost", texts / file, "--model", model)
        assert ran.code == 2 and file in ran.err and words in ran.err


def test_a_text_with_no_place_for_a_cut_is_refused(cli, tmp_path):
    write(tmp_path, {"text": "a" * 4_300_000})
    ran = cli("cost", tmp_path / "text", "--model", write(tmp_path / "model", families.chat()))
    assert ran.code == 2 and "no place for a cut" in ran.err


@pytest.mark.parametrize("name", ["windows.jsonl", "windows.json", "excel.csv", "download"])
def test_of_a_data_set_what_the_rows_say_is_counted(db, tmp_path, name):
    folder, conversations = write(tmp_path / "model", families.llama()), chats(20)
    texts = [message["content"] for messages in conversations for message in messages]
    (cost,) = db.cost(saved(tmp_path, [{"messages": each} for each in conversations], name), models=[folder])
    library = AutoTokenizer.from_pretrained(folder)
    assert cost.tokens == sum(len(library.encode(text, add_special_tokens=False)) for text in texts)
    assert cost.bytes == len("".join(texts).encode())


def test_a_few_lost_bytes_do_not_outweigh_the_count(db, tmp_path):
    dropping = with_json(families.chat(), normalizer={"type": "Replace", "pattern": {"String": "ꙮ"}, "content": ""})
    models = [write(tmp_path / "dropping", dropping), write(tmp_path / "keeping", families.llama())]
    for repeats, first in ((1000, 0), (10, 1)):
        write(tmp_path, {"text": PROBES["plain"] * repeats + "ꙮ"})
        costs = db.cost(tmp_path / "text", models=models)
        assert costs[0].model == str(models[first]) and costs[first].tokens < costs[1 - first].tokens


def test_many_models_are_counted_in_workers_and_shown_as_they_come(db, tmp_path):
    folders, early = [write(tmp_path / name, make()) for name, make in MODELS.items()], []
    together = db.cost(models=folders, on_model=early.append)
    assert len(early) == len(MODELS) and sorted(map(str, together)) == sorted(map(str, (c for e in early for c in e)))
    for folder in folders[:3]:
        assert db.cost(models=[folder]) == [cost for cost in together if cost.model == str(folder)]
