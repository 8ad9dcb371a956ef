"""`audit` counts and masks as transformers does."""

import json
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
    monkeypatch.setattr("vocabdb.loaders.bulk.WORTH_A_TRIAL", 0)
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


def assert_stencils_change_nothing(db, tmp_path, template):
    """It gives the share of the chats that a stencil served."""
    folder = write(tmp_path / "model", chat_model(template, bos_token="<|im_start|>"))
    system = [{"role": "system", "content": "Be brief."}]
    plain = [each for _ in range(3) for each in chats(12, texts=["One", "Two words", 'Is "é" <&>', "{{ 1 }}"])]
    conversations = [*plain, *(system + each for each in plain), *chats(40, texts=[*AWKWARD, "One", "Two words"]) * 3]
    renderer, library, served = (
        Renderer(load_default(db._resolver.one(folder))),
        AutoTokenizer.from_pretrained(folder),
        [],
    )
    filled = renderer._filled
    renderer._filled = lambda blank: served.append(found := filled(blank)) or found
    for messages, found in zip(
        conversations, renderer.render([Sample(chat={"messages": m}) for m in conversations]), strict=True
    ):
        wanted = in_transformers(library, {"messages": messages})
        assert (found.text, bool(found.fault)) == (("", True) if isinstance(wanted, Exception) else (wanted, False)), (
            json.dumps(messages)
        )
    return sum(each is not None for each in served[: len(plain)]) / len(plain)


@pytest.mark.parametrize(
    "body",
    [
        "{{ m.content }}",
        "{{ m.content | trim }}",
        "{{ m.content.split('</think>')[-1].lstrip('\\n') }}",
        "{{ 'long' if m.content.startswith('x') else m.content.replace('\\n\\n', '\\n') }}",
        "{{ m.content }}{{ '!' if m == messages[-1] }}",
    ],
)
def test_a_stencil_serves_a_template_that_only_prints_trims_and_searches(db, tmp_path, body):
    assert assert_stencils_change_nothing(db, tmp_path, chatml(body)) == 1


@pytest.mark.parametrize(
    "body",
    [
        "m.content[:200]",
        "m.content[0] if m.content",
        "m.content | length",
        "m.content | upper",
        "m.content | tojson",
        "m.content | truncate(9)",
        "m.content.split() | length",
        "m.content.strip('O')",
        "m.content.format()",
        "m.content > 'P'",
        "m.content is lower",
        "m.content in 'One, two'",
        "m.content in ['One', 'a']",
        "m.content == 'One'",
        "m.content == messages[0].content",
        "{'One': 1}[m.content] is defined",
        "{m.content: 1}.One is defined",
        "'nT' in 'n' ~ m.content",
        "'%.2s' % m.content",
        "m.content * 9",
        "m",
        "'é' in m ~ ''",
        "m.content | list | length",
        "'-'.join(m.content)",
        "('' | safe) + m.content",
        "messages | map(attribute='content') | map('length') | sum",
        "messages | selectattr('content', 'eq', 'One') | list | length",
        "messages | sort(attribute='content') | map(attribute='role') | join",
        "raise_exception(m.content) if 'w' in m.content",
    ],
)
def test_no_stencil_hides_what_a_template_does_with_a_text(db, tmp_path, body):
    assert_stencils_change_nothing(db, tmp_path, chatml(f"{{{{ {body} }}}}"))


@pytest.mark.parametrize("file", real(REAL, 12))
def test_stencils_of_real_templates(db, tmp_path, file):
    assert_stencils_change_nothing(db, tmp_path, file.read_text(encoding="utf-8"))
