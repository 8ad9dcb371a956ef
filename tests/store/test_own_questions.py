"""The database's own questions, on small models whose right answers can be worked out on paper."""

import json
import re
import unicodedata

import duckdb
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer

from tests.support.builders import column, copy_example, example_json, rank_file, with_added, word_level, write
from vocabdb.state import State
from vocabdb.store.views import load_views, public_views
from vocabdb_data import EXAMPLES

VIEWS = [name for name, view in public_views().items() if not view.parameters]


def bert(lowercase=True):
    letters = [chr(code) for code in range(0x21, 0x7F) if chr(code) not in "{}" and not chr(code).isupper()]
    words = ["[UNK]", *letters, *(f"##{letter}" for letter in letters)]
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    model |= {"max_input_chars_per_word": 100, "vocab": {word: n for n, word in enumerate(words)}}
    normalizer = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "strip_accents": None}
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": normalizer | {"lowercase": lowercase},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": model,
    }


def store(db, tmp_path, **documents):
    for name, document in documents.items():
        assert db.ingest(write(tmp_path / name, {"tokenizer.json": document})).stored == [name]


def test_each_missing_byte_has_its_own_effect(db, tmp_path):
    store(db, tmp_path, uncased=bert(), cased=bert(False))
    effects = {(row["model"], row["byte"]): row["effect"] for row in db.rows("FROM missing_bytes")}
    assert [effects["uncased", byte] for byte in b" \nA{\x00\xc3\xff"] == [
        *("separator", "separator", "rewritten by the normalizer", "unknown token", "rewritten by the normalizer"),
        *("only inside whole characters", "never in UTF-8"),
    ]
    assert effects["cased", ord("A")] == "unknown token"
    lost = column(db, "SELECT character FROM missing_characters WHERE model = 'uncased'")
    assert ({*"{}ß"} <= {*lost}, {*"AÉé "} & {*lost}) == (True, set())


def test_a_dropped_byte_is_told_from_one_that_utf_8_never_holds(db, cli, tmp_path):
    document = example_json()
    for spelling in ("Ą", "ÿ", "Ë"):  # the bytes 04, FF and CB
        del document["model"]["vocab"][spelling]
    store(db, tmp_path, m=document)
    real = Tokenizer.from_file(str(tmp_path / "m" / "tokenizer.json"))
    assert real.encode("\x04").ids == [] and "ˤ" not in real.decode(real.encode("ˤ").ids)
    assert column(db, "SELECT effect FROM missing_bytes ORDER BY byte") == ["dropped", "dropped", "never in UTF-8"]
    assert db.rows("SELECT missing_bytes, dropped_bytes FROM models") == [{"missing_bytes": 3, "dropped_bytes": 2}]
    assert "2 dropped (hex 04, CB); 1 harmless" in cli("show", "m").out


def test_the_twins_of_byte_fallback_are_not_harmful(db, cli, tmp_path):
    db.ingest(EXAMPLES / "base")
    store(db, tmp_path, spaces=with_added(example_json(), " the"))
    kinds = db.rows("SELECT DISTINCT model, kind FROM duplicates ORDER BY model")
    assert kinds == [{"model": "base", "kind": "byte fallback"}, {"model": "spaces", "kind": "added token"}]
    assert column(db, "SELECT harmful_duplicates FROM models ORDER BY model") == [0, 1]
    assert "none harmful" in cli("show", "base").out and "1 harmful (1 added token)" in cli("show", "spaces").out


def test_built_in_normalizers_have_rules(db, tmp_path):
    store(db, tmp_path, uncased=bert(), cased=bert(False), nfkc=word_level("ab") | {"normalizer": {"type": "NFKC"}})
    assert db.rows("SELECT model, target FROM normalizer_rules WHERE source = 'É'") == [
        {"model": "uncased", "target": "e"}
    ]
    rules = db.rows("SELECT source, target FROM normalizer_rules WHERE model = 'nfkc' AND unicode(source) < 12288")
    assert len(rules) > 1000
    assert [row for row in rules if unicodedata.normalize("NFKC", row["source"]) != row["target"]] == []
    assert column(db, "SELECT normalize(model, 'Éﬁ') FROM models ORDER BY model") == ["Éﬁ", "Éfi", "eﬁ"]
    assert db.rows("FROM diff_rules('cased', 'uncased') WHERE source = 'A'") == [
        {"source": "A", "before": None, "after": "a"}
    ]
    assert len(db.diff("cased", "uncased").normalizer_rules) == len(db.rows("FROM diff_rules('cased', 'uncased')"))


def test_merges_and_parts_have_ids_and_bytes(db, tmp_path):
    store(db, tmp_path, m=example_json())
    db.ingest(write(tmp_path / "ranks", {"x.tiktoken": rank_file()}))
    vocab = example_json()["model"]["vocab"]
    rows = db.rows("SELECT *, parts(model, result_id) AS parts FROM merges")
    assert len(rows) == len(example_json()["model"]["merges"])
    table = db.token_bytes("m")
    for row in rows:
        left, right = row["left_token"], row["right_token"]
        assert (row["parts"], row["result_id"]) == ([vocab[left], vocab[right]], vocab[left + right])
        assert ([row["left_id"], row["right_id"]], row["bytes"]) == (row["parts"], table[row["result_id"]])
    assert column(db, "SELECT parts('ranks', unnest([97, 256, 257]))") == [None, [97, 98], [256, 99]]


def test_spare_tokens_are_the_reserved_ones_that_have_no_role(db, tmp_path):
    document = with_added(example_json(), "<|reserved_0|>", "<|reserved_1|>", "<tool>", special=True)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<|reserved_0|>"}
    db.ingest(write(tmp_path / "m", {"tokenizer.json": document, "tokenizer_config.json": config}))
    assert column(db, "SELECT token FROM spare_tokens") == ["<|reserved_1|>"]


def test_an_export_has_what_an_engine_needs(db, cli, tmp_path):
    folder = write(copy_example("base", tmp_path / "m"), {"generation_config.json": {"eos_token_id": [2, 5]}})
    rows = json.loads(cli("export", folder).out)
    assert [(row["roles"], row["is_stop"]) for row in rows[:4]] == [
        *((["unk"], False), (["bos"], False), (["eos"], True), ([], False))
    ]
    assert [row["id"] for row in rows if row["is_stop"]] == [2, 5]
    assert {row["leading_space"] for row in rows} == {"added and stripped"}


def test_a_special_token_that_is_also_the_unknown_one_is_listed_as_special(db, tmp_path):
    document = with_added(word_level("ab"), "<none>", special=True)
    assert db.tokens(write(tmp_path, {"tokenizer.json": document}), kinds=["special"])["token"].to_pylist() == [
        "<none>"
    ]


def test_a_diff_has_one_set_of_counts_and_leads_with_a_table(db, cli, tmp_path):
    old = with_added(word_level(["a", "b", "да"]), "<x>", "<y>", special=True)
    store(db, tmp_path, a=old, b=with_added(word_level(["a", "b", "да"]), "<z>", "<y>", "<w>", special=True))
    write(tmp_path / "a", {"config.json": {"rope_theta": 1, "eos_token_id": 3}})
    write(tmp_path / "b", {"config.json": {"rope_theta": 2, "eos_token_id": 4}})
    found = db.diff(tmp_path / "a", tmp_path / "b")
    assert found.counts == {"moved": 0, "added": 1, "removed": 0, "relabelled": 1}
    assert sorted(column(db, "SELECT change FROM diff('a', 'b')")) == ["added", "relabelled"]
    assert found.scripts["Cyrillic"] == {"kept": 1, "added": 0, "removed": 0}
    text = cli("diff", tmp_path / "a", tmp_path / "b", "-f", "markdown").out
    assert "| size | 5 | 6 |" in text and "| tokens | 4 kept | 4 kept, 1 added, 1 relabelled |" in text
    assert "rope_theta" not in text and "Config keys (1, and 1 not about the tokenizer)" in text


def test_the_merges_of_a_diff_are_shown_as_text(cli, tmp_path):
    fewer = example_json()
    fewer["model"]["merges"].remove("Ġ a")
    a, b = (write(tmp_path / name, {"tokenizer.json": each}) for name, each in (("a", example_json()), ("b", fewer)))
    assert "- ' ' + 'a' (rank " in cli("diff", a, b).out


@pytest.mark.slow
def test_the_statements_open_the_live_store_also_after_it_changes(cli, tmp_path):
    root = tmp_path / "it's [a] store"
    assert cli("--db", root, "ingest", EXAMPLES / "base").code == 0
    script = cli("--db", root, "schema", "--sql").out
    for change in (("ingest", EXAMPLES / "byte-level", EXAMPLES / "no-spaces"), ("rm", "no-spaces"), ("compact",)):
        assert cli("--db", root, *change).code == 0
        with duckdb.connect() as client:
            client.execute(script)
            for source in ("tokens", "models", "find_token(' the')", "diff('base', 'byte-level')"):
                ours = json.loads(cli("--db", root, "sql", f"SELECT count(*) AS n FROM {source}", "-f", "json").out)
                assert client.execute(f"SELECT count(*) FROM {source}").fetchall() == [(ours[0]["n"],)] != [(0,)]


def test_the_statements_replace_nothing_of_the_clients(demo_db, tmp_path):
    with duckdb.connect(tmp_path / "mine.duckdb") as client:
        client.execute("CREATE VIEW models AS SELECT 'mine'")
        client.execute(demo_db.schema_sql())
        client.execute("CREATE TABLE sizes AS SELECT vocab_size FROM vocabdb_live.models")
    with duckdb.connect(tmp_path / "mine.duckdb") as client:
        assert client.execute("FROM models, (SELECT count(*) FROM sizes)").fetchall() == [("mine", 7)]


@pytest.mark.slow
def test_a_parquet_export_has_each_view_and_loses_no_file(cli, demo_db, tmp_path):
    folder = write(tmp_path / "views", {"models.parquet": "mine"})
    for _ in range(2):
        assert cli("export", "-f", "parquet", "-o", folder, db=demo_db).code == 0
    assert [path.read_bytes() for path in folder.glob(".cache/**/*.parquet")] == [b"mine"]
    sizes = {path.stem: pq.read_metadata(path).num_rows for path in folder.glob("*.parquet")}
    assert sizes == {name: len(demo_db.sql(f"FROM {name}")) for name in VIEWS}


@pytest.mark.slow
def test_no_view_calls_if_which_duckdb_1_cannot_read_from_an_export():
    assert [name for name, view in load_views().items() if re.search(r"\bif\(", view.sql)] == []


def test_a_duckdb_export_shows_only_the_public_views_with_their_comments(demo_db, tmp_path):
    demo_db.export(tmp_path / "all.duckdb")
    with duckdb.connect(tmp_path / "all.duckdb") as client:
        assert [name for (name,) in client.execute("SHOW TABLES").fetchall()] == sorted(VIEWS)
        comments = "SELECT comment FROM duckdb_columns() WHERE table_name = 'duplicates' AND column_name = 'ids'"
        assert client.execute(comments).fetchall() == [("The ids that have those bytes, in rising order.",)]


def test_a_query_saved_in_the_explorer_runs_from_the_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_state_path", lambda *_, **__: tmp_path)
    State().save_query("My answer", "SELECT 42 AS answer")
    assert cli("sql", "My answer", "-f", "csv").out.split() == ["answer", "42"]
    assert "My answer" in cli("sql", "--list").out


def test_a_word_delimiter_is_a_separator(db, tmp_path):
    config = {"tokenizer_class": "Wav2Vec2CTCTokenizer"}
    vocab = {token: n for n, token in enumerate(["<pad>", "<s>", "</s>", "<unk>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"])}
    assert db.ingest(write(tmp_path / "m", {"vocab.json": vocab, "tokenizer_config.json": config})).stored == ["m"]
    assert column(db, "SELECT effect FROM missing_bytes WHERE byte = ascii('|')") == ["separator"]


def test_the_base_of_a_family_is_not_a_fine_tune_or_a_fixture(db, tmp_path):
    store(db, tmp_path, **dict.fromkeys(["a", "gpt2-ft", "olmo-fixture", "qwen2.5-base"], example_json()))
    assert column(db, "SELECT base FROM families") == ["qwen2.5-base"]


def test_an_eos_that_names_no_token_is_a_lost_stop(corpus_db):
    assert corpus_db.diff("llama2", "llama1-7b").lost_stops == [2]


@pytest.mark.parametrize(("content", "cause"), [("a,b\r\n1,2\n3\n4,5,6\r\n", "no regular CSV"), ("", "is empty")])
def test_a_data_file_that_is_no_table_is_named(cli, tmp_path, content, cause):
    ran = cli("sql", "FROM d", "--data", f"d={write(tmp_path, {'d.csv': content}) / 'd.csv'}")
    assert ran.code == 2 and "d.csv" in ran.err and cause in ran.err
