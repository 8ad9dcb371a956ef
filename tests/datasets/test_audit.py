"""The findings of `audit`, bad input, and what it writes."""

import csv
import gzip
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from transformers import AutoTokenizer

from tests.support import families
from tests.support.builders import with_added, write
from tests.support.data_sets import FORMATS, as_jsonl, assistant, chats, saved, user
from tests.support.templates import chat_model, chatml, with_tools
from tests.support.weights import as_safetensors, tokenizer_of, trained, words
from vocabdb.check.rules.in_data import IN_DATA
from vocabdb_data import EXAMPLES

GOOD = {"messages": [user("Name a colour"), assistant("Teal")]}
LINE = json.dumps(GOOD)


@pytest.fixture
def model(tmp_path):
    return write(tmp_path / "model", families.chat())


@pytest.fixture
def rows_by_rule(db, tmp_path, model):
    def run(rows, files=None, **options):
        folder = write(tmp_path / "other", files) if files else model
        return {each.rule: each.rows for each in db.audit(saved(tmp_path, rows), model=folder, **options).findings}

    return run


def chat(*messages):
    return {"messages": [*messages]}


def test_a_healthy_set_exits_0_with_one_object(cli, model, tmp_path):
    path = saved(tmp_path, [{"messages": each} for each in chats(30)])
    ran = cli("audit", path, "--model", model, "--max-length", 4096, "--fail-on", "note", "-f", "json")
    assert (ran.code, ran.json["rows"], ran.json["findings"]) == (0, 30, [])
    lengths = [len(AutoTokenizer.from_pretrained(model).apply_chat_template(m, return_dict=False)) for m in chats(30)]
    assert ran.json["percentiles"] == {
        f"p{p}": np.percentile(lengths, p, method="inverted_cdf") for p in (50, 90, 95, 99)
    }
    bars = [(bar["sequences"], sum(bar["first"] <= n <= bar["last"] for n in lengths)) for bar in ran.json["histogram"]]
    assert all(ours == wanted for ours, wanted in bars) and sum(ours for ours, _ in bars) == 30
    assert "█" in cli("audit", path, "-m", model).out


def test_what_a_cut_takes(rows_by_rule, model):
    library = AutoTokenizer.from_pretrained(model)
    length = len(library.apply_chat_template(GOOD["messages"], return_dict=False))  # a line break follows the stop
    rows = [GOOD, chat(user("Name a colour"), assistant("Teal " * 9)), chat(user("Name it " * 9), assistant("Teal"))]
    assert rows_by_rule(rows, max_length=length) == {
        "answer-cut-off": [3],
        "stop-token-cut-off": [2, 3],
        "row-cut": [2, 3],
    }
    assert rows_by_rule([GOOD], max_length=length - 1) == {"row-cut": [1]}
    assert rows_by_rule([GOOD], max_length=length - 2) == {"stop-token-cut-off": [1], "row-cut": [1]}


def test_a_response_template_is_sought_by_its_ids(db, tmp_path):
    library = AutoTokenizer.from_pretrained(EXAMPLES / "base")
    path = saved(tmp_path, [{"text": "ask\nthe reader writes"}, {"text": "it is"}, {"text": "ask the reader writes"}])
    found = db.audit(path, model=EXAMPLES / "base", response_template="the reader")
    assert {each.rule: each.rows for each in found.findings} == {
        "response-template-split": [1],
        "response-template-missing": [2],
    }
    assert f"{library.encode('the reader', add_special_tokens=False)}, in context" in found.findings[0].example
    assert found.per_row["loss_tokens"].to_pylist() == [
        0,
        0,
        len(library.encode("writes</s>", add_special_tokens=False)),
    ]


def test_faults_of_chats(rows_by_rule):
    strict = "{% if messages[0].role == 'tool' %}{{ raise_exception('no') }}{% endif %}"
    files = chat_model(chatml(loop="messages if m.role != 'system'", before=strict), "<new>", "<think>")
    rows = [
        chat(user("a"), assistant("<think>b")),
        chat({"role": "system", "content": "Be brief"}, *GOOD["messages"]),
        chat({"role": "tool", "content": "1"}),
        chat(user("a")),
        chat(user("a"), assistant("b<|im_end|>")),
        chat(user("a"), assistant(" ")),
    ]
    assert rows_by_rule(rows * 4, files) == {
        "template-refuses-row": [3, 9, 15, 21],
        "template-drops-message": [2, 8, 14, 20],
        "no-loss": [4, 10, 16, 22],
        "empty-answer": [6, 12, 18, 24],
        "special-token-in-message": [5, 11, 17, 23],
        "added-token-unused": [],
    }


def test_reasoning_that_the_template_leaves_out_is_no_dropped_message(rows_by_rule):
    files = chat_model(chatml("{{ m.content.split('</think>')[-1].replace('\\n\\n', '\\n') | trim }}"))
    assert rows_by_rule([chat(user(" a\n\nb "), assistant("<think>Hm</think> So"))], files) == {}


def test_a_row_that_our_renderer_cannot_finish_is_not_cleared(rows_by_rule):
    files = chat_model(chatml("{{ m.content }}{% if m.content == 'x' %}{{ dict.keys }}{% endif %}"))
    assert rows_by_rule([GOOD, chat(user("x"), assistant("b"))], files) == {"row-not-rendered": [2]}


def test_faults_of_texts(rows_by_rule):
    texts = [{"text": text} for text in ("it is", "<s>it is", "it ꙮ", "it    is")]
    assert rows_by_rule(texts, families.llama()) == {"double-bos": [2], "class-contradicts-file": [2]}
    assert rows_by_rule([texts[0], *texts[2:]], families.t5()) == {"unknown-token": [2], "spaces-squeezed": [3]}
    files = families.chat()
    files["tokenizer.json"]["normalizer"] = {"type": "Replace", "pattern": {"String": "ꙮ"}, "content": ""}
    assert rows_by_rule(texts, files) == {"text-lost": [3], "added-token-unused": []}


def test_an_untrained_token_counts_only_where_the_data_uses_it(db, tmp_path):
    vocabulary = words()
    document, rows = with_added(tokenizer_of(vocabulary), "<used>", "<idle>"), trained(vocabulary)
    checkpoint = as_safetensors(np.concatenate([rows, np.zeros_like(rows[:2])]))
    folder = write(tmp_path / "model", {"tokenizer.json": document, "model.safetensors": checkpoint})
    found = db.audit(saved(tmp_path, [{"text": vocabulary[9]}, {"text": "<used>"}]), model=folder)
    untrained, unused = (
        next(f for f in found.findings if f.rule == r) for r in ("untrained-token", "added-token-unused")
    )
    assert (untrained.rows, "<idle>" in untrained.message, "<idle>" in unused.message) == ([2], False, True)
    assert "the weights' rows" in found.scope.examined


BAD_LINES = {
    "cut off": '{"messages": [',
    "no object": "7",
    "no shape": '{"other": 1}',
    "null": '{"messages": null}',
    "empty": '{"messages": []}',
    "no role": '{"messages": [{"content": "a"}]}',
    "a number": '{"text": 7}',
    "surrogate": '{"text": "\\ud83d"}',
    "not UTF-8": '{"text": "caf\udce9"}',
    "deep": "[" * 100_000,
    "deep message": '{"messages": [{"role": "user", "content": ' + "[" * 60 + "]" * 60 + "}]}",
    "repr": """{"messages": "[{'role': 'user'}]"}""",
    "long": '{"text": "' + "a" * 16_000_000 + '"}',
}


@pytest.mark.parametrize("name", BAD_LINES)
def test_a_bad_row_is_a_finding_with_its_line(cli, model, tmp_path, name):
    write(tmp_path, {"a.jsonl": "\n".join([LINE, "", BAD_LINES[name], LINE]).encode(errors="surrogateescape")})
    ran = cli("audit", tmp_path / "a.jsonl", "-m", model, "-f", "json")
    found = [(each["rule"], each["rows"], each["place"]) for each in ran.json["findings"]]
    assert (ran.code, ran.json["rows"], ran.json["sequences"], found) == (
        1,
        3,
        2,
        [("bad-row", [2], "a.jsonl, line 3")],
    )


@pytest.mark.parametrize(
    ("name", "content", "rows", "line"),
    [
        ("a.json", f'[\n  {LINE},\n  {{"text": oops}},\n  {LINE}\n]', 3, 3),
        ("a.json", f'[\n  {LINE},\n  {{\n    "text": "a"\n  ,\n  {LINE}\n]', 3, 3),
        ("a.json", f'[{LINE}, {{"text": "cut of', 2, 1),
        ("a.csv", 'id,text\n1,"two\nlines"\n2,a,b\n3,c\n', 3, 4),
        ("a.csv", 'id,text\n1,a\n2,"never closed\n', 2, 3),
    ],
)
def test_a_bad_row_of_another_format(db, model, tmp_path, name, content, rows, line):
    found = db.audit(write(tmp_path, {name: content}) / name, model=model)
    assert (found.rows, found.findings[0].rows, found.findings[0].place) == (rows, [2], f"{name}, line {line}")


def test_an_array_is_read_across_blocks(db, model, tmp_path, monkeypatch):
    rows = [{"messages": each} for each in chats(40)]
    wanted = db.audit(saved(tmp_path, rows), model=model).tokens
    monkeypatch.setattr("vocabdb.datasets.records._BLOCK", 50)
    assert [db.audit(saved(tmp_path, rows, n), model=model).tokens for n in ("windows.json", "minified.json")] == [
        wanted
    ] * 2


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.jsonl", b"", "holds no rows"),
        ("a.jsonl", b'{"question": "a", "answer": "b"}', "--column prompt=COLUMN"),
        ("a.json", b'{"prompt": {"0": "a"}, "completion": {"0": "b"}}', 'orient="records"'),
        ("a.jsonl", LINE.encode("utf-16"), "UTF-16"),
        ("a.jsonl", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.parquet", FORMATS["download"]([GOOD])[:-30], "fetch it again"),
        ("a.jsonl.gz", gzip.compress(as_jsonl([GOOD]))[:-12], "fetch it again"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_read_is_named(cli, model, tmp_path, name, content, words):
    ran = cli("audit", write(tmp_path, {name: content}) / name, "-m", model)
    assert ran.code == 2 and name in ran.err and words in ran.err


def test_a_column_that_holds_the_prompt_is_not_passed_over(cli, db, model, tmp_path):
    path = saved(tmp_path, [{"id": 1, "system": "Be brief", "question": "Why?", "chosen": "So", "rejected": "No"}])
    found = db.audit(path, model=model)
    assert "column-not-read" in [each.rule for each in found.findings] and "'id', 'question'" in str(found.scope)
    assert "question" in cli("cost", path, "-m", model).err
    chosen, _ = db.audit_row(path, model=model, row=1, columns={"prompt": "question"})
    assert (
        chosen.text == db.prompt(model, [{"role": "system", "content": "Be brief"}, user("Why?"), assistant("So")]).text
    )
    ran = cli("audit", path, "-m", model, "--column", "prompt=questoin")
    assert ran.code == 2 and "no column questoin" in ran.err


def test_a_prompt_that_the_pair_shares_and_alpacas_history(db, model, tmp_path):
    rows = [
        {"chosen": "Human: hi Assistant: yes", "rejected": "Human: hi Assistant: no"},
        {"instruction": "c", "output": "d", "history": [["a", "b"]]},
    ]
    (chosen, _), (alpaca,) = (db.audit_row(saved(tmp_path, rows), model=model, row=n) for n in (1, 2))
    assert b"".join(chosen.bytes[n] for n in chosen.masked) == b" yes<|im_end|>"
    assert alpaca.text == db.prompt(model, [user("a"), assistant("b"), user("c"), assistant("d")]).text


def test_calls_that_reach_the_model_garbled(db, tmp_path):
    def calling(arguments):
        return chat(user("a"), assistant("") | {"tool_calls": [{"function": {"name": "f", "arguments": arguments}}]})

    def rules(template, rows, name):
        found = db.audit(saved(tmp_path, rows, name), model=write(tmp_path / "m", chat_model(template)))
        return {each.rule: each.rows for each in found.findings}

    quoting, mixed = with_tools(arguments="{{ given | tojson }}"), [calling({"a": 1}), calling('{"a": 1}')]
    assert (rules(quoting, mixed, "a.jsonl"), rules(with_tools(), mixed, "a.jsonl")) == (
        {"arguments-escaped-twice": [2]},
        {},
    )
    varied = [calling({"a": 1}), calling({"a": 1, "b": 2})]
    assert (rules(quoting, varied, "download"), rules(quoting, varied, "a.jsonl")) == ({"null-in-tool": [1]}, {})


def test_chats_need_a_template(cli, tmp_path):
    ran = cli("audit", saved(tmp_path, [GOOD]), "-m", EXAMPLES / "byte-level")
    assert ran.code == 2 and "no chat template" in ran.err


def test_other_columns_several_files_and_stdin(cli, db, model, tmp_path):
    wanted = db.audit(saved(tmp_path, [{"prompt": "a", "completion": " b"}] * 2), model=model).tokens
    row = '{"q": "a", "a": " b", "text": "not this"}\n'
    folder = write(tmp_path / "set", {"1.jsonl": row, "2.csv": "q,a\na, b\n", "README.md": "# About\n"})
    options = ["-m", model, "--column", "prompt=q", "--column", "completion=a", "-f", "json"]
    found = cli("audit", folder, *options).json
    assert (found["tokens"], found["files"]) == (wanted, {"1.jsonl": 1, "2.csv": 2})
    assert cli("audit", "-", *options, stdin=row * 2).json["tokens"] == wanted


def test_the_tables_and_the_exit_codes(cli, model, tmp_path):
    path = saved(tmp_path, [GOOD, chat(user("<|im_end|>"), assistant("=1+1"))])
    command = ["audit", path, "-m", model]
    ran = cli(*command, "--per-row", tmp_path / "r.csv", "--token-counts", tmp_path / "t.parquet", "-f", "json")
    rows = [*csv.DictReader((tmp_path / "r.csv").read_text().splitlines())]
    assert [(row["row"], row["findings"]) for row in rows] == [("1", ""), ("2", "special-token-in-message")]
    assert sum(int(row["tokens"]) for row in rows) == sum(pq.read_table(tmp_path / "t.parquet")["count"].to_pylist())
    strict = [*command, "--fail-on", "warning"]
    assert (ran.code, cli(*strict).code, cli(*strict, "--ignore", "special-token-in-message").code) == (0, 1, 0)
    for option in ("--per-row", "--token-counts", "-o"):
        assert cli(*command, option, path).code == 2 and path.read_bytes().startswith(LINE.encode())


def test_every_rule_is_in_the_manual():
    page = (EXAMPLES.parents[2] / "docs" / "your-data.md").read_text(encoding="utf-8")
    assert [name for name, rule in IN_DATA.items() if f"| `{name}` | {rule.severity} |" not in page] == []
