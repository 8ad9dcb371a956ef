"""`audit` counts what trl's SFTTrainer gets, and says where that trainer takes a row otherwise."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import families
from tests.support.builders import write
from tests.support.data_sets import SHAPES, assistant, chats, saved, user
from tests.support.templates import chat_model, chatml, masking

CHAT = [user("Name a colour"), assistant("Teal")]
PROMPTS_UNLESS_TOLD = chatml(prompt="{% if add_generation_prompt | default(true) %}<|im_start|>assistant\n{% endif %}")
ANNOUNCES_TOOLS = chatml(before="{% if tools is not none %}You have these tools: {{ tools | tojson }}{% endif %}")
QUIRKS = {
    "sharegpt-roles": {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes"}]},
    "prompt-beside-messages": {"prompt": "Name a colour", "messages": CHAT},
    "prompt-alone": {"prompt": CHAT[:1], "answer": "Teal"},
    "system-column": {"system": "Be brief", "prompt": CHAT[:1], "completion": CHAT[1:]},
    "trl-prefers-column": {"instruction": "Name a colour", "output": "Teal", "text": "A colour: teal"},
    "weight-ignored": {"messages": [CHAT[0] | {"weight": 1}, CHAT[1] | {"weight": 0}]},
}
ALIKE = {
    "a template that prompts unless told": (chat_model(PROMPTS_UNLESS_TOLD), [{"messages": CHAT}]),
    "no tools": (chat_model(ANNOUNCES_TOOLS), [{"messages": CHAT, "tools": []}]),
    "a text": (families.llama(), [{"text": "it reads"}, {"text": "it ends</s>"}]),
    "a text under T5": (families.t5(), [{"text": "it reads"}]),
    "a completion": (families.llama(), [{"prompt": "it", "completion": " reads"}]),
    "ShareGPT's keys alone": (
        families.chat(),
        [{"conversations": [{"from": each["role"], "value": each["content"]} for each in CHAT]}],
    ),
    **{name: (families.chat(), [SHAPES[name](each)[0] for each in chats(20)]) for name in ("messages", "text")},
}


@pytest.fixture(scope="module")
def trainer():
    if not os.environ.get("VOCABDB_TRL"):
        pytest.skip("need VOCABDB_TRL, a Python with trl and torch")
    command = [os.environ["VOCABDB_TRL"], Path(__file__).with_name("trl_program.py")]
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True) as trl:

        def ask(folder, rows, **options):
            request = {"folder": str(folder), "rows": rows, "options": {"max_length": None} | options}
            print(json.dumps(request), file=trl.stdin, flush=True)
            return json.loads(trl.stdout.readline())

        yield ask


def ours(db, folder, rows):
    path = saved(folder.parent, rows)
    return [db.audit_row(path, model=folder, row=n + 1)[0] for n in range(len(rows))]


def trained(row):
    return [position for position, label in enumerate(row["labels"]) if label != -100]


@pytest.mark.parametrize("name", ALIKE)
def test_the_ids_are_the_trainers(db, trainer, tmp_path, name):
    files, rows = ALIKE[name]
    folder = write(tmp_path / "model", files)
    found, wanted = ours(db, folder, rows), trainer(folder, rows)["rows"]
    assert [each.ids for each in found] == [row["input_ids"] for row in wanted]
    if not {"messages", "conversations"} & rows[0].keys():
        assert [each.masked for each in found] == [*map(trained, wanted)]


def test_the_mask_is_that_of_assistant_only_loss_and_the_default_is_everything(db, trainer, tmp_path):
    folder, rows = write(tmp_path / "model", chat_model(masking())), [{"messages": each} for each in chats(10)]
    wanted = trainer(folder, rows, assistant_only_loss=True)["rows"]
    assert [each.masked for each in ours(db, folder, rows)] == [*map(trained, wanted)]
    assert all(row["labels"] == row["input_ids"] for row in trainer(folder, rows)["rows"])


def test_each_quirk_is_true_of_the_trainer(db, trainer, tmp_path):
    folder = write(tmp_path / "model", chat_model(masking()))
    for rule in ("prompt-beside-messages", "prompt-alone"):
        assert trainer(folder, [QUIRKS[rule]]) == {"error": "KeyError: 'completion'"}
    for rule in ("sharegpt-roles", "system-column", "trl-prefers-column"):
        assert trainer(folder, [QUIRKS[rule]])["rows"][0]["input_ids"] != ours(db, folder, [QUIRKS[rule]])[0].ids
    (weighted,) = trainer(folder, [QUIRKS["weight-ignored"]], assistant_only_loss=True)["rows"]
    assert trained(weighted) == ours(db, folder, [QUIRKS["weight-ignored"]])[0].masked != []


@pytest.mark.parametrize(
    "row",
    [
        {"instruction": "Name a colour", "output": "Teal"},
        {"messages": json.dumps(CHAT)},
        {"conversations": CHAT},
        {"prompt": CHAT[:1], "completion": "Teal"},
    ],
)
def test_a_chat_that_the_trainer_does_not_take_is_noted(db, trainer, tmp_path, row):
    folder = write(tmp_path / "model", families.chat())
    assert [each.rule for each in db.audit(saved(tmp_path, [row]), model=folder).findings] == ["trl-needs-conversion"]
    assert not trainer(folder, [row], max_length=1024).get("rows")


def test_a_pad_that_is_the_eos_does_not_hurt_the_trainer(trainer, tmp_path):
    folder = write(tmp_path / "model", chat_model(masking(), pad_token="<|im_end|>"))
    found = trainer(folder, [{"text": "it"}, {"text": "it is longer"}])
    shorter = found["rows"][0]["input_ids"]
    assert found["batch_labels"][0][: len(shorter) + 1] == [*shorter, -100] and shorter[-1] == 902


@pytest.mark.parametrize("rule", QUIRKS)
def test_each_quirk_is_a_warning(db, tmp_path, rule):
    found = db.audit(saved(tmp_path, [QUIRKS[rule]]), model=write(tmp_path / "model", families.chat())).findings
    assert [(each.rule, each.severity, each.rows) for each in found] == [(rule, "warning", [1])]
    assert "trl" in found[0].message


@pytest.mark.parametrize("template", [PROMPTS_UNLESS_TOLD, ANNOUNCES_TOOLS])
def test_no_prompt_and_no_tools_are_added(db, tmp_path, template):
    (found,) = ours(db, write(tmp_path / "model", chat_model(template)), [{"messages": CHAT, "tools": []}])
    assert found.text == "<|im_start|>user\nName a colour<|im_end|>\n<|im_start|>assistant\nTeal<|im_end|>\n"


def test_a_prompt_beside_an_unknown_answer_is_not_taken_for_a_prompt_alone(cli, tmp_path):
    path = saved(tmp_path, [{"prompt": "a", "response": "b"}])
    ran = cli("audit", path, "-m", write(tmp_path / "model", families.chat()))
    assert (ran.code, "--column completion=" in ran.err) == (2, True)


def test_the_report_says_whose_mask_it_is_and_what_an_image_leaves_open(cli, tmp_path):
    folder = write(tmp_path / "model", families.chat())
    parts = [{"type": "image"}, {"type": "text", "text": "What is it?"}]
    for row, has_image in (({"messages": CHAT}, False), ({"messages": [user(parts), CHAT[1]]}, True)):
        shown = " ".join(cli("audit", saved(tmp_path, [row]), "-m", folder, "--max-length", 99).out.split())
        assert "assistant_only_loss (by default, trl trains on every token)" in shown
        assert ["lower bounds" in shown, "truncation at 99" not in shown] == [has_image] * 2
