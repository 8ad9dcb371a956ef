"""The renderer gives the text of transformers, or fails with its words."""

import re
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2 import TemplateSyntaxError
from transformers import AutoTokenizer

from tests.support.builders import write
from tests.support.templates import REAL, chat_model, in_transformers, real, with_tools
from vocabdb.chat.applying import apply_template
from vocabdb.chat.jinja import tasks
from vocabdb.chat.jinja.renderer import Template
from vocabdb.chat.jinja.tracing import Observer
from vocabdb.chat.matrix import ANSWER, QUESTION
from vocabdb.chat.rendering import render, text_at
from vocabdb.chat.study import study_of

CHAT = {"messages": [QUESTION | {"items": 3}, ANSWER], "text": "a <b> 'c'\n", "table": {"items": [1], "k": None}}
SOURCES = [
    "{{ '\"' + text | tojson | safe }}{{ '\"' ~ text | safe }}{{ text | e }}",
    "{{ text | indent(2, first=true) }}{{ text | trim | title }}",
    "{% set all = [] %}{{ all.append(1) }}",
    "{% set ns = namespace(_x=1) %}",
    "{% for tool in tools %}{% endfor %}",
    "{{ table.items is callable }}{{ table['items'] }}{{ table.k }}{{ table.other }}{{ table.get('other') }}",
    "{{ table.other.more }}",
    "{{ 'a' + table.k }}",
    "{{ 'a' in table.k }}",
    "{{ messages[5].role }}",
    "{% for a, b in table | items %}{{ a }}{{ loop.revindex }}{{ loop.previtem }}{% else %}-{% endfor %}",
    "{% for m in messages %}{% set seen = 1 %}{% endfor %}{{ seen }}",
    "{% macro m(a, b=2) %}{{ a }}{{ b }}{{ caller() if caller }}{% endmacro %}{{ m(1) }}{% call m(3) %}x{% endcall %}",
    "{% for n in range(4) %}{% set t %}{{ n }}{% if n == 1 %}{% continue %}{% endif %}{% endset %}{{ t }}{% endfor %}",
    "{{ 7 // -2 }}{{ 7 / 2 }}{{ 2 ** 70 }}{{ 1 < 2 < 2 }}{{ [1, 2][::-1] }}{{ true }}{{ none }}{{ 1.0 }}",
    "{{ 'x' if false }}|{{ ('x' if false).y }}",
    "{{ messages | selectattr('role', 'eq', 'user') | map(attribute='content') | first }}",
    "{{ messages.__class__.__name__ }}",
    "{{ text | unheard_of }}",
    "{% if false %}{{ text | unheard_of }}{% endif %}fine",
    "{% include 'other' %}",
    "{{ raise_exception('no ' ~ 1) }}",
    "{% block a %}x{% endblock %}{% autoescape true %}{{ text }}{% endautoescape %}",
    "{% macro m() %}{{ varargs }}{{ kwargs }}{% endmacro %}{% set other = m %}{{ other(1, b=2) }}",
    "{% for n in range(3) if n %}{{ loop.cycle('a', 'b') }}{{ loop.changed(n) < 2 < loop.length + 1 }}{% endfor %}",
    "{{ table | pprint }}{{ text | wordwrap(2) }}{{ text | urlize | striptags }}{{ text | urlencode }}",
    "{{ '\\N{BULLET}\\u00e9' }}{{ lipsum(1) | length > 0 }}{{ 1[0] }}{{ '{}'.format(1) }}{{ text.encode('ascii') }}",
    "{{ [1] | map('trace at') | list }}",
    "{% break %}",
    "{% for m in messages %}{% generation %}{% continue %}{% endgeneration %}{% endfor %}",
    "{{ 1 }}" * 200 + "{% if %}",
]
_CALL = {"type": "function", "function": {"name": "f", "arguments": {"a": None, "b": [1.5, True]}}}
FURTHER_CHATS = [
    {"messages": [QUESTION, ANSWER | {"reasoning": "Hm"}]},
    {"messages": [QUESTION, ANSWER | {"thinking": "Hm", "reasoning_content": None}, QUESTION]},
    {"messages": [QUESTION, ANSWER], "continue_final_message": True},
    {"messages": [QUESTION, ANSWER], "continue_final_message": True, "add_generation_prompt": True},
    {"messages": [QUESTION, ANSWER | {"reasoning": "Hm "}], "continue_final_message": "reasoning"},
    {"messages": [QUESTION, {"role": "assistant", "content": None, "tool_calls": [_CALL]}], "tools": []},
    {"messages": [QUESTION, QUESTION], "tools": ["f"]},
    {"messages": [ANSWER], "documents": [{"title": "t", "text": "x"}]},
    {"messages": [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "What is it?"}]}]},
]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return AutoTokenizer.from_pretrained(write(tmp_path_factory.mktemp("model"), chat_model("-")))


def assert_alike(found, expected, case):
    if isinstance(expected, str):
        assert (found.fault, _without_addresses(found.text)) == (None, _without_addresses(expected)), case
    else:
        assert found.fault in ("crash", "forbidden", "syntax"), case
        words = expected.msg if isinstance(expected, SyntaxError) else getattr(expected, "message", None)
        assert str(words or expected)[:40] in found.message, case


def _without_addresses(text):
    return re.sub(r" at 0x\w+", "", text)


def in_this_process(source):
    return tasks.render(source, [CHAT], "2000-01-01")[0]


@pytest.mark.parametrize("source", SOURCES, ids=range(len(SOURCES)))
def test_the_language_is_jinja2s(library, source):
    expected = in_transformers(library, CHAT, source)
    assert_alike(render(source, [CHAT])[0], expected, source)
    if not isinstance(expected, SyntaxError | TemplateSyntaxError):
        assert_alike(Template(source, Observer()).render({"tools": None} | CHAT, steps=1000), expected, source)


_VALUES = st.sampled_from(["text", "table", "messages", "none", "absent", "2", "0", "'a'", "[1, 'a']", "messages[0]"])
_STEPS = ("| length", "| tojson", "| string", "| trim", "| list", "| safe", "| first", "| default(1)", "is string")
_EXPRESSIONS = st.recursive(
    _VALUES,
    lambda inner: st.one_of(
        st.builds(
            "({} {})".format, inner, st.sampled_from([*_STEPS, "is iterable", "is mapping", ".role", "[0]", "[1:]"])
        ),
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "~", "in", "==", "or", "and", "<", "*"]), inner),
    ),
    max_leaves=4,
)


@settings(max_examples=200)
@given(_EXPRESSIONS)
def test_any_expression_has_jinja2s_value_or_error(library, expression):
    source = f"{{{{ {expression} }}}}"
    assert_alike(in_this_process(source), in_transformers(library, CHAT, source), source)


@pytest.mark.parametrize("source", ["{{ dict.keys }}", "{{ (range(3) | map('string')).send }}"])
def test_what_the_renderer_cannot_follow_is_said(source):
    found = in_this_process(source)
    assert (found.fault, "lacks a feature of Jinja2" in found.message) == ("unrendered", True)


@pytest.mark.parametrize("file", real(REAL, 12))
def test_a_real_template_renders_every_shape_as_in_transformers(library, file):
    claims_all = with_tools() + "{{ enable_thinking }}{{ thinking }}{{ m and (m.reasoning_content ~ m['text']) }}"
    source, roles = file.read_text(), {"eos_token": library.eos_token, "pad_token": library.pad_token}
    chats = [cell.chat for each in (claims_all, source) for cell in study_of(each, roles).cells] + FURTHER_CHATS
    found = apply_template(source, [roles | chat for chat in chats], datetime.now())
    for chat, own in zip(chats, found, strict=True):
        assert_alike(own, in_transformers(library, chat, source), chat)


def test_a_crash_on_one_long_line_is_placed_at_its_tag():
    source = "{{ 'padding' }}" * 20 + "{{ 1 + none }}{{ 'rest' }}"
    found = in_this_process(source)
    assert (found.line, text_at(source, found.location)) == (1, "{{ 1 + none }}{{ 'rest' }}")


def test_a_stray_break_is_placed_at_its_tag():
    found = in_this_process("{% for m in messages %}{% break %}{% endfor %}\n{% break %}")
    assert (found.fault, found.line) == ("syntax", 2)
