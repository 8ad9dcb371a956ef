"""SQL that tokenises, and the user's own files as views."""

import gzip

import pytest
from transformers import AutoTokenizer

from tests.support import families
from tests.support.builders import write, write_gguf
from tests.support.data_sets import FORMATS, TEXTS, saved
from vocabdb.errors import QueryError, UsageError
from vocabdb_data import EXAMPLES

_ALL = """SELECT encode(model, text) AS ids, token_count(model, text) AS count, decode(model, ids) AS back, model, text
FROM unnest($texts) AS t(text), unnest($models) AS m(model)"""


@pytest.mark.parametrize("repeats", [1, 100], ids=["excerpts", "in bulk"])
def test_the_functions_agree_with_transformers(db, tmp_path, monkeypatch, repeats):
    monkeypatch.setattr("vocabdb.encode.bulk.WORTH_A_TRIAL", 0)
    folders = {name: write(tmp_path / name, getattr(families, name)()) for name in ("llama", "chat", "t5", "bert")}
    libraries = {name: AutoTokenizer.from_pretrained(folder) for name, folder in folders.items()}
    db.ingest(*folders.values())
    texts = [text for text in TEXTS if text == " ".join(text.split())]
    rows = db.rows(_ALL, {"texts": texts * repeats, "models": [*folders]})
    assert len(rows) == len(texts) * repeats * len(folders)
    for row in rows[:: repeats + 1 - (repeats == 1)]:
        library = libraries[row["model"]]
        ids = library.encode(row["text"], add_special_tokens=False)
        back = library.decode(ids, clean_up_tokenization_spaces=False)
        assert (row["ids"], row["count"], row["back"]) == (ids, len(ids), back)


def test_nulls_and_duckdbs_own_functions(demo_db):
    query = """SELECT encode(NULL, 'a'), token_count('example/base', NULL), decode('example/base', [99999, NULL]),
        encode('example/base', ''), encode('é'), decode(encode('é')), decode(from_hex('61ff'), 'ignore')"""
    assert [*demo_db.rows(query)[0].values()] == [None, None, "", [], "é".encode(), "é", "a"]
    assert demo_db.rows("SELECT count(*) AS n FROM find_token('<think>') WHERE token_count(model, text) > 0")[0]["n"]


@pytest.mark.parametrize("name", ["example/bse", str(EXAMPLES / "base"), "openai-community/gpt2"])
def test_only_a_stored_model_is_taken(demo_db, name):
    with pytest.raises(QueryError, match=r"^\S+ is no stored model"):
        demo_db.rows("SELECT encode(?, 'a')", [name])


def test_a_model_that_cannot_encode_gives_null_and_a_notice(cli, db, tmp_path):
    db.ingest(
        write_gguf(tmp_path / "odd.gguf", ["a", "b", "ab"], "gpt2", merges=["a b"], pre="unheard-of"), EXAMPLES / "base"
    )
    ran = cli("sql", "SELECT token_count(model, 'it') AS n FROM models ORDER BY model", "-f", "json")
    assert [row["n"] for row in ran.json] == [1, None] and "gives NULL for odd" in ran.err


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_as_a_view(cli, demo_db, tmp_path, name):
    texts = [*TEXTS, "007", "# no comment"]
    path = saved(tmp_path, [{"n": n, "text": text} for n, text in enumerate(texts)], name)
    ran = cli("sql", "SELECT text FROM Mine", "--data", f"mine={path}", "-f", "json", db=demo_db)
    assert [row["text"] for row in ran.json] == texts


def test_a_text_file_has_a_row_for_each_line(db, tmp_path):
    write(tmp_path, {"it's.txt": '\ufeffa, b\r\n\r\n"c\r\n'})
    assert db.rows("FROM t", data={"t": tmp_path / "it's.txt"}) == [
        {"line": 1, "text": "a, b"},
        {"line": 3, "text": '"c'},
    ]


def test_no_other_file_becomes_readable_and_none_is_written(cli, db, tmp_path):
    path = saved(tmp_path, [{"text": "a"}])
    write(tmp_path, {"b.jsonl": '{"text": "secret"}'})
    before, data = path.read_bytes(), {"mine": path}
    for query in (f"FROM '{tmp_path}/b.jsonl'", f"FROM '{tmp_path}/*.jsonl'", f"COPY (SELECT 1) TO '{path}'"):
        with pytest.raises(QueryError):
            db.rows(query, data=data)
    for query in ("FROM mine", f"FROM '{path}'"):
        assert db.rows(query, data=data) == [{"text": "a"}]
        with pytest.raises(QueryError):
            db.rows(query)
    assert cli("sql", "FROM mine", "--data", f"mine={path}", "-o", path).code == 2 and path.read_bytes() == before


@pytest.mark.parametrize("name", ["models", "a b", 'a"', "_latest"])
def test_a_view_needs_a_plain_name_of_its_own(db, tmp_path, name):
    with pytest.raises(UsageError, match="cannot name your data"):
        db.rows("SELECT 1", data={name: saved(tmp_path, [{"text": "a"}])})


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [("a.csv", b"id,text\n1,caf\xe9\n", "not UTF-8"), ("a.jsonl", b'{"a": 1}\n{"a": \n', "JSON")],
)
def test_a_bad_file_gets_one_line(cli, tmp_path, name, content, words):
    ran = cli("sql", "FROM mine", "--data", f"mine={write(tmp_path, {name: content}) / name}")
    assert ran.code == 2 and words in ran.err and ran.err.count("\n") == 1, ran.err


def test_gzipped_plain_text_is_refused_with_the_cause(cli, tmp_path):
    path = write(tmp_path, {"notes.txt.gz": gzip.compress(b"one\ntwo\n")}) / "notes.txt.gz"
    ran = cli("sql", "FROM mine", "--data", f"mine={path}")
    assert (ran.code, "notes.txt.gz is gzipped plain text" in ran.err) == (2, True)
