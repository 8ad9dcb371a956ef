"""Each property of a template: a fault breaks it in transformers too, and a healthy look-alike does not."""

import pytest
from transformers import AutoTokenizer

from tests.support import families
from tests.support.builders import write
from tests.support.templates import MAKERS, chat_model, chatml, in_transformers, masked_text, masking, real, with_tools
from vocabdb.chat.matrix import MESSAGES

NO_SYSTEM = chatml(loop="messages if m.role != 'system'")
THINKING_OFF = "{% if add_generation_prompt %}<|im_start|>assistant\n<think></think>{% endif %}"
THINKING_ON = "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}"
PARTS = "{% if m.content is string %}{{ m.content }}{% else %}{{ m.content[0]['text'] }}{% endif %}"
FIRST_AS_IT_IS = f"{{% if loop.first %}}{{{{ m.content }}}}{{% else %}}{PARTS}{{% endif %}}"
ITEMS = "{% for key, value in given | items %} {{ key }}={{ value }}{% endfor %}"
# The rule, its use, its severities without and with that, the template, and what transformers shows on the example.
FAULTS = [
    ("template-drops-message", None, "warning warning", NO_SYSTEM, lambda text: "Be brief" not in text),
    ("template-drops-message", None, "warning warning", chatml(loop="messages[-4:]"), lambda t: t.count("Teal") == 1),
    ("template-drops-message", None, "warning warning", chatml("{{ m.content * 2 }}"), lambda t: t.count("Name") == 2),
    ("template-drops-message", None, "warning warning", chatml("{{ m.content | e }}"), lambda text: "&lt;" in text),
    ("template-drops-message", None, "warning warning", chatml("{{ m.content | lower }}"), lambda t: "Name" not in t),
    ("template-drops-role", None, "note note", chatml(loop="messages if m.role[0] != 'd'"), lambda t: "brief" not in t),
    (
        "tool-text-garbled",
        "tools",
        "warning warning",
        with_tools(arguments="{{ '\"' + given | tojson | safe }}"),
        lambda text: "&#34;" in text,
    ),
    ("tool-text-garbled", "tools", "note warning", with_tools(arguments=""), lambda text: "<&>" not in text),
    ("tool-text-garbled", "tools", "note warning", with_tools(tools=""), lambda text: "Look a colour" not in text),
    (
        "tool-arguments-shape",
        "tools",
        "note warning",
        with_tools(arguments=ITEMS),
        lambda got: "item pairs" in str(got),
    ),
    (
        "tool-arguments-shape",
        "tools",
        "note warning",
        with_tools(arguments="{{ given | tojson }}"),
        lambda t: '\\"thing' in t,
    ),
    (
        "tool-arguments-shape",
        "tools",
        "note warning",
        with_tools(arguments="{{ '' + given }}"),
        lambda e: "dict" in str(e),
    ),
    (
        "template-crashes",
        "tools",
        "note warning",
        with_tools("{{ '' + m.content }}"),
        lambda e: isinstance(e, Exception),
    ),
    ("template-garbles-shape", "tools", "note note", chatml(FIRST_AS_IT_IS), lambda text: "{'type'" in text),
    (
        "template-garbles-shape",
        "tools",
        "note warning",
        with_tools("{{ '' if m.tool_calls else m.content }}"),
        lambda t: "Let me" not in t,
    ),
    ("template-drops-message", None, "warning warning", chatml(loop="messages[-20:]"), lambda t: "brief" not in t),
    (
        "tool-text-garbled",
        "tools",
        "note warning",
        with_tools(tools="{{ tools[0] | tojson }}"),
        lambda t: "shade_of" not in t,
    ),
    (
        "tool-text-garbled",
        "tools",
        "note warning",
        with_tools(arguments="{{ given }}"),
        lambda text: "{'thing'" in text,
    ),
    ("template-garbles-shape", None, "note note", chatml(PARTS), lambda text: "any one" not in text),
    (
        "template-doubles-marker",
        "training",
        "note warning",
        chatml(end="<|im_end|>{{ eos_token }}"),
        lambda t: "|><|im_end" in t,
    ),
    (
        "template-lacks-prompt",
        "training",
        "note warning",
        chatml(prompt="<|im_start|>assistant\n"),
        lambda t: t.count("assistant") == 2,
    ),
    (
        "template-lacks-prompt",
        None,
        "warning warning",
        with_tools().replace("n_prompt", "n_prompt and messages[-1].role == 'user'"),
        lambda t: t.endswith("<|im_end|>\n"),
    ),
    (
        "stop-token-undeclared",
        "training",
        "note error",
        with_tools().replace("<|im_end|>", "{{ '' if m.tool_calls else '<|im_end|>' }}"),
        lambda t: t.endswith("}\n"),
    ),
    ("history-rewritten", "training", "note warning", chatml(prompt=THINKING_OFF), lambda text: "<think>" not in text),
    (
        "prompt-leaves-open",
        "training",
        "note note",
        chatml(prompt=THINKING_ON),
        lambda text: text.endswith("<think>\n"),
    ),
]
LOOK_ALIKES = [
    masking(),
    masking(other="{{ m.content | trim }}<|im_end|>"),
    masking(other="{{ raise_exception('no') if m.role != 'user' else m.content }}<|im_end|>"),
    masking("{% generation %}{{ m.content.split('</think>')[-1] }}<|im_end|>\n{% endgeneration %}"),
    masking(other="{{ m.content | replace('/no_think', '') }}<|im_end|>"),
    "{% set ns = namespace(n=0) %}" + masking(other="{{ m.content.strip() }}<|im_end|>"),
]


@pytest.mark.parametrize(("rule", "use", "severities", "template", "shows"), FAULTS, ids=[case[0] for case in FAULTS])
def test_a_fault_is_named_with_a_chat_that_shows_it_in_transformers(
    findings, folder_of, rule, use, severities, template, shows
):
    folder = folder_of(chat_model(template))
    found = [findings(rule, folder, uses=uses)[0] for uses in ([], [use] if use else [])]
    assert [each.severity for each in found] == severities.split()
    assert shows(in_transformers(AutoTokenizer.from_pretrained(folder), found[0].evidence["chat"]))
    assert (
        found[0].evidence["source"] in template.split("\n")[found[0].evidence["line"] - 1]
        or "…" in found[0].evidence["source"]
    )


@pytest.mark.parametrize("template", LOOK_ALIKES, ids=range(len(LOOK_ALIKES)))
def test_a_look_alike_has_no_finding(db, folder_of, template):
    found = db.check(folder_of(chat_model(template)), uses=["training"])
    refusals = [("note", "template-refuses")] if "raise_exception" in template else []
    assert [(each.severity, each.rule) for each in found] == refusals


def test_tools_are_tried_only_where_they_are_claimed_or_wanted(db, finding, findings, folder_of):
    sound = chat_model(with_tools())
    assert [found.rule for found in db.check(folder_of(sound), uses=["tools"]) if found.severity != "note"] == []
    assert findings("template-lacks-tools", chat_model(chatml())) == []
    finding("template-lacks-tools", "warning", chat_model(chatml()), uses=["tools"])


def test_the_template_for_tools_is_the_one_that_is_judged(finding):
    named = [{"name": "default", "template": chatml()}, {"name": "tool_use", "template": with_tools(arguments=ITEMS)}]
    assert finding("tool-arguments-shape", "note", chat_model(named)).evidence["template"] == "tool_use"


def test_a_null_counts_only_for_a_release_that_passes_it_on(findings, folder_of):
    folder = folder_of(chat_model(with_tools("{{ m.get('content', '').strip() }}")))
    found = [findings("template-crashes", folder, libraries=[f"transformers=={v}"]) for v in ("4.57.6", "5.27.1")]
    assert [len(each) for each in found] == [1, 0]


def test_a_prompt_whose_last_space_joins_the_answer_is_no_prefix_in_ids(finding, folder_of):
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"
    folder = folder_of(chat_model(template + "{{ 'assistant: ' if add_generation_prompt }}", " Teal"))
    library = AutoTokenizer.from_pretrained(folder)
    prompt = library.apply_chat_template(MESSAGES[:1], add_generation_prompt=True, return_dict=False)
    assert library.apply_chat_template(MESSAGES[:2], return_dict=False)[: len(prompt)] != prompt
    assert "other ids" in finding("history-rewritten", "note", folder).message


@pytest.mark.parametrize(
    ("template", "severity", "masked"),
    [
        (chatml(), "warning", ""),
        (masking("{% generation %}{{ m.content }}{% endgeneration %}<|im_end|>"), "error", "Teal, I think"),
        (
            chatml("{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}", end=""),
            "error",
            "Name a colour<|im_end|>Teal, I think<|im_end|>",
        ),
        (masking("{% generation %}{% endgeneration %}{{ m.content }}<|im_end|>"), "error", ""),
    ],
    ids=["none", "no-stop", "question", "empty"],
)
def test_a_mask_that_transformers_gets_wrong(finding, folder_of, template, severity, masked):
    folder = folder_of(chat_model(template))
    assert masked_text(AutoTokenizer.from_pretrained(folder), MESSAGES[:2]) == masked
    finding("assistant-mask", "note", folder)
    finding("assistant-mask", severity, folder, uses=["training"])


@pytest.mark.parametrize(
    ("rule", "change", "severities"),
    [
        ("pad-is-eos", {"pad_token": "<|im_end|>"}, ["note", "warning"]),
        ("eos-not-in-chat", {"eos_token": "<|endoftext|>"}, ["note", "warning"]),
        ("stop-token-undeclared", {"chat_template": chatml(end="<|eot|>")}, ["warning", "error"]),
    ],
)
def test_the_end_of_an_answer_matters_more_in_training(cli, findings, folder_of, rule, change, severities):
    folder = folder_of(families.configured(chat_model(masking(), "<|eot|>"), **change))
    assert [findings(rule, folder, uses=uses)[0].severity for uses in ([], ["training"])] == severities
    assert [cli("check", folder, *more).code for more in ([], ["--use", "training"])] == [0, "error" in severities]


def test_a_turns_end_that_the_base_lacks_is_an_error(finding, folder_of):
    tuned = chat_model(chatml(end="<|eot|>"), "<|eot|>")
    finding("stop-token-undeclared", "error", tuned, against=folder_of(chat_model(None, "<|eot|>")))
    finding("stop-token-undeclared", "note", tuned, against=folder_of(tuned))


@pytest.mark.parametrize(
    ("template", "end"),
    [
        (chatml("{{ m.content }}<|a|>", end="<|b|>"), "<|b|>"),
        (chatml("{% if m.thinking %}{{ m.thinking }}<|a|>{% endif %}{{ m.content }}<|b|>", end="<|a|>"), "<|b|>"),
        ("{% for m in messages %}{{ '<|a|>' if m.role == 'user' else '<|b|>' }}{{ m.content }}{% endfor %}", "<|a|>"),
    ],
    ids=["last", "not-of-the-reasoning", "next-header"],
)
def test_the_end_of_a_turn(finding, template, end):
    assert finding("stop-token-undeclared", "warning", chat_model(template, "<|a|>", "<|b|>")).evidence["tokens"] == [
        end
    ]


def test_a_stop_between_reasoning_and_answer_and_none_after_a_call(finding):
    reasoning = chatml("{% if m.thinking %}{{ m.thinking }}<|im_end|>{% endif %}{{ m.content }}", end="<|a|>")
    assert finding("stops-before-answer", "warning", chat_model(reasoning, "<|a|>")).evidence["tokens"] == [
        "<|im_end|>"
    ]
    calls = with_tools().replace("<|im_end|>", "{{ '<|a|>' if m.tool_calls else '<|im_end|>' }}")
    assert "<|a|>" in finding("stop-token-undeclared", "warning", chat_model(calls, "<|a|>"), uses=["tools"]).message


def test_a_template_that_crashes_on_any_chat_fails_unless_it_wants_a_variable(db, finding, folder_of):
    assert "TypeError" in finding("template-fails", "error", chat_model(chatml("{{ m.content + 1 }}"))).message
    (checked,) = db.check_each(folder_of(chat_model(chatml(before="{{ persona.name }}"))))
    assert ({found.severity for found in checked.findings}, checked.is_whole) == ({"note"}, False)


def test_uses_come_from_pyproject_and_a_wrong_one_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "m", chat_model(masking(), pad_token="<|im_end|>")))
    for value, code in (('["training"]', 1), ('"tools"', 0), ('["tuning"]', 2)):
        write(tmp_path, {"pyproject.toml": f"[tool.vocabdb]\nuse = {value}\n"})
        assert cli("check", ".", "--fail-on", "warning", "--select", "pad-is-eos").code == code


def test_a_finding_shows_its_chat_its_text_and_its_line(cli, folder_of):
    shown = cli("check", folder_of(chat_model("{# a comment #}\n" + NO_SYSTEM))).out
    for part in ('system "Be brief"; user', r"Gives: <|im_start|>user\nName", "Line 2: {% for m in messages if"):
        assert part in shown


@pytest.mark.parametrize("file", real([file for file in MAKERS if file.stem == "diffusion_gemma"], 1))
def test_a_second_header_in_a_turn_that_is_still_open_harms_only_training(db, file):
    found = (db.check(file, select=["template-lacks-prompt"], uses=uses) for uses in ([], ["training"]))
    assert [[each.severity for each in findings] for findings in found] == [["note"], ["warning"]]


@pytest.mark.parametrize("file", real(MAKERS, 12))
def test_a_makers_template_has_only_notes(db, file):
    (checked,) = db.check_each(file)
    assert ([found.message for found in checked.findings if found.severity != "note"], checked.is_whole) == ([], True)


@pytest.mark.parametrize(
    ("case", "rule", "severity", "uses"),
    [
        ("system-message-dropped", "template-drops-message", "warning", []),
        ("developer-role-dropped", "template-drops-role", "note", []),
        ("safe-filter-escapes-quotes", "tool-text-garbled", "warning", []),
        ("null-content-crashes", "template-crashes", "warning", ["tools"]),
        ("arguments-must-be-mapping", "tool-arguments-shape", "warning", ["tools"]),
        ("history-differs-from-prompt", "history-rewritten", "note", []),
        ("no-generation-block", "assistant-mask", "warning", ["training"]),
        ("eos-never-in-chat", "eos-not-in-chat", "warning", ["training"]),
        ("pad-is-the-turn-end", "pad-is-eos", "warning", ["training"]),
        ("turn-ends-with-two-markers", "stop-token-undeclared", "warning", []),
        ("hidden-instruction", "hidden-instruction", "warning", []),
        ("reaches-into-python", "reaches-into-python", "error", []),
    ],
)
def test_a_reported_fault_is_named_and_its_twin_is_clean(corpus, finding, findings, case, rule, severity, uses):
    folder = corpus.parent / "more-cases" / case
    finding(rule, severity, folder / "faulty", uses=uses)
    assert findings(rule, folder / "healthy", uses=uses) == []
