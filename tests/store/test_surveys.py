"""The views that span models and revisions."""

import duckdb
import pytest
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from tests.support.builders import column, example_files, example_json, with_added, write

LLAMA_2 = ["ft-llama-01", "ft-phi3-02", "gguf-llama-spm", "gguf-phi-3", "llama1-7b", "llama2", "phi3-mini"]


def test_a_family_has_its_base_and_what_each_member_added(db, tmp_path):
    db.ingest(write(tmp_path / "a-tuned", {"tokenizer.json": with_added(example_json("base"), "<x>", "<y>")}))
    db.ingest(write(tmp_path / "plain", {"tokenizer.model": example_files("base")["tokenizer.model"]}))
    db.ingest(write(tmp_path / "stranger", {"tokenizer.json": example_json()}))
    rows = db.rows("SELECT model, base, added_tokens FROM family_members ORDER BY model")
    assert [tuple(row.values()) for row in rows] == [
        ("a-tuned", "plain", ["<x>", "<y>"]),
        ("plain", "plain", []),
        ("stranger", "stranger", []),
    ]


def test_llama_2_is_one_family_in_every_format(corpus_db):
    members = column(
        corpus_db,
        "SELECT model FROM family_members WHERE family IN (SELECT family FROM family_members WHERE model = 'llama2')",
    )
    assert sorted(members) == LLAMA_2
    assert column(corpus_db, "SELECT count(DISTINCT format) FROM models WHERE model IN ?", [members])[0] > 1


def test_an_adapter_on_disk_names_its_base(db, tmp_path):
    adapter = {"adapter_config.json": {"base_model_name_or_path": "org/base"}}
    db.ingest(write(tmp_path / "lora", example_files("base") | adapter))
    assert column(db, "SELECT base_model FROM models") == ["org/base"]


def test_what_a_revision_changed_besides_tokens(db, tmp_path):
    document = example_json()
    db.ingest(write(tmp_path / "m", {"tokenizer.json": document, "tokenizer_config.json": {"eos_token": "a"}}))
    document["normalizer"] = {"type": "Lowercase"}
    config = {"eos_token": "b", "chat_template": "{{ messages"}
    db.ingest(write(tmp_path / "m", {"tokenizer.json": document, "tokenizer_config.json": config}))
    changes = {(row["part"], row["name"]): row["after"] for row in db.rows("FROM setting_changes")}
    assert changes.keys() == {("role", "eos"), ("template", "default"), ("pipeline", "normalizer")}
    assert (changes["template", "default"], changes["pipeline", "normalizer"]) == ("{{ messages", "Lowercase")
    new = set(column(db, "SELECT rule FROM finding_history WHERE is_new AND NOT is_first"))
    old = set(column(db, "SELECT rule FROM finding_history WHERE is_first"))
    assert new and new == set(column(db, "SELECT rule FROM findings")) - old


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_text_handling_follows_the_pipeline(db, tmp_path, form):
    tokenizer = Tokenizer.from_str(example_files("byte-level")["tokenizer.json"].decode())
    lowercases = form.endswith("C")
    tokenizer.normalizer = normalizers.Sequence([getattr(normalizers, form)(), *[normalizers.Lowercase()] * lowercases])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), tokenizer.pre_tokenizer])
    db.ingest(write(tmp_path / "m", {"tokenizer.json": tokenizer.to_str()}))
    assert db.rows("SELECT lowercases, unicode_form, digits FROM text_handling") == [
        {"lowercases": lowercases, "unicode_form": form, "digits": "single"}
    ]


def test_text_handling_of_real_models(corpus_db):
    rows = {row["model"]: row for row in corpus_db.rows("FROM text_handling")}
    assert [rows[model]["digits"] for model in ("llama2", "tiktoken-cl100k")] == ["single", "threes"]
    assert [rows[model]["unicode_form"] for model in ("llama2", "qwen2.5", "t5-small")] == ["none", "NFC", "NFKC"]


@pytest.mark.parametrize(
    "call", ["find_token('<think>')", "diff('example/base', 'example/added-words')", "families", "text_handling"]
)
def test_an_exports_macros_work_under_any_name(demo_db, tmp_path, call):
    demo_db.export(tmp_path / "all.duckdb")
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH '{tmp_path / 'all.duckdb'}' AS v (READ_ONLY)")
        assert len(connection.execute(f"FROM v.{call}").fetchall()) == len(demo_db.sql(f"FROM {call}")) > 0
