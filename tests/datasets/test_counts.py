"""`audit` counts and masks as transformers does."""

from collections import Counter

import numpy as np
import pytest
from transformers import AutoTokenizer

from tests.support import families
from tests.support.builders import write
from tests.support.data_sets import FORMATS, SHAPES, assistant, chats, ids_in, saved, user
from tests.support.sampling import sampled
from tests.support.templates import REAL, chat_model, chatml, in_transformers, masking, real, with_tools
from vocabdb.datasets.audit.rendering import Renderer
from vocabdb.datasets.shapes import Sample
from vocabdb.loaders.default import load_default


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """One that adds no BOS and takes tools, and one that adds BOS and puts in spaces."""
    root, files = tmp_path_factory.mktemp("models"), (chat_model(with_tools()), masked_model("pieces"))
    folders = [write(root / str(n), each) for n, each in enumerate(files)]
    return [(folder, AutoTokenizer.from_pretrained(folder)) for folder in folders]


def assert_counts(db, path, folder, library, sequences):
    wanted = [[ids_in(library, each) for each in own] for own in sequences]
    found = db.audit(path, model=folder)
    assert found.per_row["tokens"].to_pylist() == [sum(map(len, own)) for own in wanted]
    assert (found.rows, found.longest) == (len(wanted), max(len(ids) for own in wanted for ids in own))
    counts = {row["id"]: row["count"] for row in found.token_counts.to_pylist() if row["count"]}
    assert counts == Counter(token_id for own in wanted for ids in own for token_id in ids)
    assert found.tokens == sum(counts.values())
    return found


@pytest.mark.parametrize("name", FORMATS)
def test_each_shape_in_each_format(db, models, tmp_path, name):
    for kind, shape in SHAPES.items():
        rows, sequences = zip(*map(shape, chats(20)), strict=True)
        found = assert_counts(db, saved(tmp_path, list(rows), name), *models[0], sequences)
        assert [each.rule for each in found.findings if each.severity != "note"] == ["sharegpt-roles"] * (
            kind == "sharegpt"
        )


@pytest.mark.parametrize("shape", [name for name in SHAPES if name != "tools"])
def test_a_plain_text_gets_bos_and_a_chat_has_its_templates(db, models, tmp_path, shape):
    rows, sequences = zip(*map(SHAPES[shape], chats(20)), strict=True)
    assert_counts(db, saved(tmp_path, rows), *models[1], sequences)


@pytest.mark.parametrize("name", ["qwen2.5", "mistral-7b-v0.2", *sampled(["phi3-mini", "yi-6b-chat", "gemma"], 1)])
def test_real_models_on_real_texts(corpus, db, tmp_path, monkeypatch, name):
    monkeypatch.setattr("vocabdb.encode.bulk.WORTH_A_TRIAL", 0)
    lines = [line for file in sorted((corpus.parent / "texts").iterdir()) for line in file.read_text().split("\n")[:30]]
    rows, sequences = zip(*map(SHAPES["messages"], chats(300, texts=lines)), strict=True)
    assert_counts(db, saved(tmp_path, rows), corpus / name, AutoTokenizer.from_pretrained(corpus / name), sequences)


_INSTRUCT = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }} [/INST]{% else %}"
    "{% generation %}{{ m.content | trim }}{{ eos_token }}{% endgeneration %}{% endif %}{% endfor %}"
)
_NORMALIZERS = {"NFC": {"type": "NFC"}, "lower case": {"type": "Lowercase"}}


def masked_model(kind):
    if kind == "pieces":
        return families.configured(families.llama(), chat_template=_INSTRUCT)
    files = chat_model(masking())
    return files | {"tokenizer.json": files["tokenizer.json"] | {"normalizer": _NORMALIZERS.get(kind)}}


@pytest.mark.parametrize("kind", ["bytes", "pieces", *_NORMALIZERS])
def test_the_loss_mask_is_that_of_the_generation_blocks(db, tmp_path, kind):
    folder, conversations = write(tmp_path / "model", masked_model(kind)), chats(60)
    library, path = AutoTokenizer.from_pretrained(folder), saved(tmp_path, [{"messages": m} for m in conversations])
    masks = [
        library.apply_chat_template(m, return_assistant_tokens_mask=True)["assistant_masks"] for m in conversations
    ]
    found = db.audit(path, model=folder)
    assert found.per_row["loss_tokens"].to_pylist() == [*map(sum, masks)]
    assert found.loss_on == "the template's generation blocks"
    assert db.audit_row(path, model=folder, row=5)[0].masked == np.flatnonzero(masks[4]).tolist()


def test_without_blocks_the_mask_is_that_of_a_twin_that_has_them(db, tmp_path):
    rows = [{"messages": each} for each in [*chats(40), [user("assistant"), assistant("a")] * 2]]
    plain, marked = (write(tmp_path / n, chat_model(t)) for n, t in (("plain", chatml()), ("marked", masking())))
    counts = [db.audit(saved(tmp_path, rows), model=each).per_row["loss_tokens"] for each in (plain, marked)]
    assert counts[0] == counts[1]


def test_only_the_completion_carries_loss(db, models, tmp_path):
    (folder, library), messages = models[0], [user("a"), assistant("it is"), user("b"), assistant("it was")]
    rows = [{"prompt": "Say it:", "completion": " it was"}, {"prompt": messages[:3], "completion": messages[3:]}]
    for number, wanted in enumerate((" it was<|im_end|>", "it was<|im_end|>"), 1):
        (found,) = db.audit_row(saved(tmp_path, rows), model=folder, row=number)
        assert library.decode([found.ids[n] for n in found.masked]) == wanted


AWKWARD = [
    "",
    " ",
    "a",
    "user",
    " a\n",
    "<think>\nhm\n</think>\n\nSo",
    "<tool_response>x</tool_response>",
    "/no_think",
    "a\n\nb",
    "x" * 300,
]


def _renderer(db, folder):
    return Renderer(load_default(db._resolver.one(folder)))


_SEES_THE_END = masking().replace("{% for", "{{ 'Asked.' if messages[0].content.endswith('N') }}{% for", 1)


@pytest.mark.parametrize("template", [_INSTRUCT, masking(), _SEES_THE_END], ids=["no header", "header", "sees the end"])
def test_an_answer_is_found_where_the_template_put_it_whatever_it_says(db, tmp_path, template):
    plain = template.replace("{% generation %}", "").replace("{% endgeneration %}", "")
    texts = [
        "N",
        "INST",
        "[/INST]",
        "s",
        "assistant",
        "im_end",
        "<|im_start|>assistant\nN",
        *filter(str.strip, AWKWARD),
    ]
    texts.remove("<think>\nhm\n</think>\n\nSo")  # without a header, nothing shows where its reasoning would start
    samples = [Sample(chat={"messages": messages}) for messages in chats(150, texts=texts)]
    found, wanted = (
        _renderer(db, write(tmp_path / name, chat_model(source))).render(samples)
        for name, source in (("plain", plain), ("blocks", template))
    )
    assert found == wanted
    assert all(each.spans and not each.dropped for each in found)


def test_a_rows_loss_does_not_depend_on_the_other_rows(corpus, db, tmp_path):
    row = {"messages": [user("Y or N?"), assistant("N")]}
    for rows in ([row], [row] * 3):
        found = db.audit(saved(tmp_path, rows), model=corpus / "mistral-7b-v0.2")
        assert found.per_row["loss_tokens"].to_pylist() == [2] * len(rows)


def test_a_short_message_that_is_dropped_is_missed_though_its_text_stands_elsewhere(db, tmp_path):
    folder = write(tmp_path / "model", chat_model(chatml(loop="messages if m.role != 'system'")))
    messages = [{"role": "system", "content": "s"}, user("a"), assistant("b")]
    assert _renderer(db, folder).render([Sample(chat={"messages": messages})])[0].dropped == [0]


@pytest.mark.parametrize("file", real(REAL, 12))
def test_a_real_template_gives_the_text_of_transformers_and_each_answer_is_in_its_span(db, tmp_path, file):
    folder = write(tmp_path / "model", chat_model(file.read_text(encoding="utf-8"), bos_token="<|im_start|>"))
    library = AutoTokenizer.from_pretrained(folder)
    conversations = chats(40, texts=[*AWKWARD, "One", 'Is "é" <&>'])
    rendered = _renderer(db, folder).render([Sample(chat={"messages": each}) for each in conversations])
    for messages, found in zip(conversations, rendered, strict=True):
        wanted = in_transformers(library, {"messages": messages})
        if isinstance(wanted, Exception):
            assert found.fault, messages
            continue
        assert found.text == wanted, messages
        if messages[-1]["content"] == "One" and not found.dropped:
            start, end = found.spans[-1]
            assert start <= wanted.rindex("One") < end, messages
