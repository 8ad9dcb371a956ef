import json

from hypothesis import given
from hypothesis import strategies as st

from tests.support.builders import example_json
from vocabdb.edits.draft import Draft
from vocabdb.edits.json_text import patched

TEXTS = st.text('ab"\\,: ▁\n', max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
)
STYLES = st.fixed_dictionaries({"indent": st.sampled_from([None, 0, 2, "\t"]), "ensure_ascii": st.booleans()})


@given(VALUES, VALUES, STYLES)
def test_the_text_holds_the_new_value_in_its_order(old, new, style):
    text = json.dumps(old, **style)
    assert patched(text, old) == text
    assert json.dumps(json.loads(patched(text, new))) == json.dumps(new)


def test_only_what_changes_is_written_anew():
    text = '{\r\n\t"size" : 1e+30,\r\n\t"name": "\\u2581",\r\n\t"ids": [1,2],\r\n\t"old": 1\r\n}\r\n'
    new = {"size": 1e30, "name": "▁", "ids": [1, 2, 3], "new": {"on": True}}
    assert patched(text, new) == (
        '{\r\n\t"size" : 1e+30,\r\n\t"name": "\\u2581",\r\n\t"ids": [1,2,3],\r\n'
        '\t"new": {\r\n\t\t"on": true\r\n\t}\r\n}\r\n'
    )


@given(STYLES, st.sampled_from([dict, list]))
def test_a_large_vocabulary_keeps_its_style(style, kind):
    old = {f'▁{number}"': number for number in range(1200)}
    new = {"<s>" if number == 7 else name: number for name, number in old.items() if number != 900}
    before, after = (json.dumps({"model": {"vocab": kind(each)}}, **style) for each in (old, new))
    assert patched(before, json.loads(after)) == after


def test_a_large_vocabulary_keeps_an_entry_that_is_written_oddly():
    old = {"vocab": {f"a{number}": number for number in range(1200)}}
    text = json.dumps(old).replace('"a600": ', '"\\u0061600" : ')
    assert patched(text, {"vocab": old["vocab"] | {"a3": 4}}) == text.replace('"a3": 3', '"a3": 4')


@given(STYLES, st.sampled_from(["model", "model.merges", "absent", "added_tokens.0"]))
def test_a_value_that_is_set_aside_comes_back_unchanged(style, keeping):
    document = example_json() | {"truncation": None}
    document["model"]["merges"] *= 10
    draft = Draft({"tokenizer.json": json.dumps(document, **style).encode()})
    with draft.document("tokenizer.json", keeping) as edited:
        edited["truncation"] = 5
        assert isinstance(edited["model"], str) == (keeping == "model")
    assert draft.text("tokenizer.json") == json.dumps(document | {"truncation": 5}, **style)
