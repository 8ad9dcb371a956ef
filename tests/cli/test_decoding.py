"""`decode`, and `encode` on many texts."""

import json

import pytest
from transformers import AutoTokenizer

from tests.support import families
from tests.support.builders import write
from tests.support.data_sets import TEXTS
from vocabdb.errors import UsageError
from vocabdb.inspect.decoding import ids_in
from vocabdb_data import EXAMPLES
from vocabdb_data.probes import PROBES


@pytest.mark.parametrize(
    "pasted",
    [
        "1 2 30",
        "1,2,30\r\n",
        "[1, 2, 30]",
        "(1, 2, 30,)",
        "tensor([[ 1,  2,\n  30]], device='cuda:0')",
        "array([1, 2, 30], dtype=int32)",
        "[[ 1  2 30]]",
        "tensor([1., 2., 30.])",
        "[np.int64(1), np.int64(2), np.int64(30)]",
        "{'input_ids': tensor([[1, 2, 30]]), 'attention_mask': tensor([[1, 1, 1]])}",
        "INFO 12-01 10:00 [logger.py:39] request 7: stop_token_ids=[], prompt_token_ids: [1, 2, 30], max_tokens=[9]",
        "input_ids: torch.Size([1, 3]) tensor([[1, 2, 30]])",
        "input_ids.shape = [1, 3], input_ids = [1, 2, 30]",
        "python[4711]: [1, 2, 30]",
        "[4711] [1, 2, 30]",
        "[4711] INFO got ids [1, 2, 30]",
        "input_ids[0]: [1, 2, 30]",
        "{'input_ids': <tf.Tensor: shape=(1, 3), numpy=array([[1, 2, 30]])>, 'mask': <tf.Tensor: numpy=array([[1]])>}",
        "[2026] stop_token_ids=[5], prompt_token_ids: [1, 2, 30]",
    ],
)
def test_ids_as_people_paste_them(pasted):
    assert ids_in(pasted) == [("", [1, 2, 30])]


def test_each_row_of_a_tensor_is_a_sequence():
    assert ids_in("tensor([[1, 2],\n        [-100, 4]])") == [("", [1, 2]), ("", [-100, 4])]


def test_every_named_list_is_decoded(cli):
    pasted = "{'input_ids': tensor([[5, 6]]), 'attention_mask': tensor([[1, 1]]), 'labels': [-100, 6]} generated: (7,)"
    found = cli("decode", pasted, EXAMPLES / "base", "-f", "json").json
    assert [(each["label"], each["ids"]) for each in found] == [
        ("input_ids", [5, 6]),
        ("labels", [-100, 6]),
        ("generated", [7]),
    ]
    assert ", labels: " in cli("decode", pasted, EXAMPLES / "base").out


@pytest.mark.parametrize("pasted", ["7", "[7]", "tensor([7])", "tensor([[7]])", "ids: [7]", "Generated [7]"])
def test_one_id(pasted):
    assert ids_in(pasted) == [("", [7])]


@pytest.mark.parametrize(
    "pasted",
    [
        "",
        "hello",
        "1.5 2",
        "tensor([[1, 2,  ..., 9]])",
        "a=[1] b=[2]",
        "1-3",
        "9" * 40,
        "torch.Size([1, 3])",
        "input_ids shape is [1, 3]",
        "tensor([[1, 2], [1, 29",
        "[4711] INFO started",
        "python[4711]: 1 2 3",
        "ids: [1, 2] -> [3, 4]",
    ],
)
def test_what_is_not_surely_ids_is_refused(pasted):
    with pytest.raises(UsageError):
        ids_in(pasted)


@pytest.mark.parametrize("name", ["llama", "chat", "t5", "bert", "gpt2"])
def test_the_text_is_that_of_transformers(db, tmp_path, name):
    folder = write(tmp_path, getattr(families, name)())
    library = AutoTokenizer.from_pretrained(folder)
    for ids in (library.encode(text)[start:] for text in TEXTS[::4] for start in (0, 2)):
        assert db.decode(ids, folder)[0].text == library.decode(ids, clean_up_tokenization_spaces=False)


def test_clips_word_ends_become_spaces(corpus, corpus_db):
    library = AutoTokenizer.from_pretrained(corpus / "clip")
    ids = library.encode("a photo", add_special_tokens=False)
    in_sql = corpus_db.rows("SELECT decode('clip', ?) AS text", [ids])[0]["text"]
    assert corpus_db.decode(ids, "clip")[0].text == in_sql == library.decode(ids) == "a photo"
    assert corpus_db.encoding("clip", "a photo").round_trip


def test_an_id_with_no_token_is_named(cli):
    ran = cli("decode", "-100", "286,", "9999", EXAMPLES / "base", "-f", "json")
    assert [(row["text"], row["missing"], row["kinds"][0]) for row in ran.json] == [("it", [-100, 9999], "missing")]
    assert ran.code == 0 and "9999" in ran.err and "The highest id is 511" in ran.err
    assert "-100 marks a label" in cli("decode", "-", EXAMPLES / "base", stdin="[-100, 286]").out


def test_with_no_target_the_models_that_have_the_ids_come_first(cli, demo_db):
    missing = [row["missing"] for row in cli("decode", "[500]", "-f", "json", db=demo_db).json]
    assert missing[0] == [] and missing[-1] == [500] and missing == sorted(missing)
    assert "--landmarks" in cli("decode", "[500]").err


def test_many_texts_and_the_probes_in_one_run(cli, tmp_path):
    folder = write(tmp_path / "model", families.chat())
    library = AutoTokenizer.from_pretrained(folder)
    write(tmp_path, {"lines": "\ufeffone\r\n two\r\n\r\n", "list.json": json.dumps(["one", " two"])})
    for options in (["--file", tmp_path / "lines"], ["--file", tmp_path / "list.json"], ["-t", "one", "-t", " two"]):
        assert [row["text"] for row in cli("encode", *options, folder, "-f", "json").json] == ["one", " two"]
    assert cli("encode", "--probes", folder, "--no-special", "-o", tmp_path / "vectors.jsonl").code == 0
    vectors = [*map(json.loads, (tmp_path / "vectors.jsonl").read_text().splitlines())]
    assert {*PROBES.values()} < {each["text"] for each in vectors}
    assert [each["ids"] for each in vectors] == [library.encode(each["text"]) for each in vectors]
