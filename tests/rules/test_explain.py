import traceback

import pytest

from tests.rules.models import llama_pieces, processor
from tests.support.templates import chat_model, masking
from vocabdb.check.explain import explain
from vocabdb.check.rules import RULE_NAMES, all_rules
from vocabdb.check.rules.in_data import IN_DATA
from vocabdb.errors import UsageError
from vocabdb_data import EXAMPLES

REPORTED = {
    "Exception: data did not match any variant of untagged enum ModelWrapper at line 250944 column 3": (
        "needs-newer-library"
    ),
    "ByteDecoderError: Byte decoder is missing bytes: {'▁', '你'}": "duplicate-bytes",
    "Byte decoder is missing bytes": "duplicate-bytes",
    r"ValueError: Duplicate word in vocabulary: b'\n'": "duplicate-bytes",
    "IndexError: piece id is out of range.": "added-beyond-sentencepiece",
    "IndexError: Out of range: piece id is out of range.": "added-beyond-sentencepiece",
    "My Yi merge produces no spaces": "leading-space-mismatch",
    "RWKV World writes nonsense": "wrong-tokenizer",
    "The output is full of Ġ and Ċ": "spelling-contradicts-pipeline",
    "my model never stops": "stop-token-undeclared",
    "error loading model: error loading model vocabulary: unknown pre-tokenizer type: 'x'": "does-not-load",
    "llama-vocab.cpp:2175: GGML_ASSERT(id_to_token.size() == token_to_id.size()) failed": "repeated-token",
    "Exception: Error while initializing BPE: Token `Ġab` out of vocabulary": "broken-merge",
    "Exception: WordPiece error: Missing [UNK] token from the vocabulary": "missing-unk",
    "json.decoder.JSONDecodeError: Unexpected UTF-8 BOM (decode using utf-8-sig)": "does-not-load",
    "ValueError: Image features and image tokens do not match: tokens: 0, features 256": "special-id-mismatch",
}
FRAMES = """Traceback (most recent call last):
  File "/srv/app/streaming.py", line 41, in <module>
    text = generate(prompt, truncated=True, clean_up_tokenization_spaces=False)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/srv/app/engine.py", line 7, in generate
    return self.tokenizer.decode(ids)
"""


@pytest.mark.parametrize("message", REPORTED)
def test_a_reported_error_leads_to_its_rule_alone_or_in_a_traceback(message):
    alone, in_traceback = ([entry.rule for entry in explain(text)] for text in (message, FRAMES + message))
    assert alone[0] == REPORTED[message]
    assert in_traceback == alone


def test_a_real_traceback_on_stdin_names_the_rule_and_the_command(cli):
    with pytest.raises(IndexError) as raised:
        processor(llama_pieces()).id_to_piece(600)
    ran = cli("explain", stdin="".join(traceback.format_exception(raised.value)))
    assert "vocabdb check MODEL --select added-beyond-sentencepiece" in ran.out


def test_every_error_text_leads_to_its_rule():
    for rule in all_rules():
        for text in rule.error_texts:
            assert rule.name in [entry.rule for entry in explain(f"Error: {text}")]


def test_an_unknown_error_matches_nothing_and_a_misspelt_rule_gets_a_hint():
    assert explain("CUDA out of memory") == []
    with pytest.raises(UsageError, match="files-disagree"):
        explain("files-disagre")


@pytest.mark.parametrize(
    ("symptom", "rule"),
    [
        ("BOS twice", "double-bos"),
        ("embeddings change with the batch", "pooled-token-missing"),
        ("my model ignored the system prompts", "template-drops-message"),
        ("the arguments of function calls arrive with backslashes", "tool-arguments-shape"),
        ("SyntaxError: invalid identity escape", "loaders-disagree"),
    ],
)
def test_a_symptom_in_a_users_words_leads_to_its_rule(symptom, rule):
    found = [entry.rule for entry in explain(symptom)]
    assert (found[0], "added-beyond-sentencepiece" in found) == (rule, False)


def test_a_warning_that_is_often_false_and_an_error_with_two_causes_say_so(cli):
    assert "often false" in cli("explain", "with an incorrect regex pattern: set the flag").out
    found = explain("NotImplementedError: BPE pre-tokenizer was not recognized")
    assert ("two possible causes" in found[0].caution, "wrapping-mismatch" in [entry.rule for entry in found]) == (
        True,
        True,
    )


def test_with_a_target_it_says_which_cause_the_model_has(cli, folder_of):
    runs_on = folder_of(chat_model(masking()) | {"generation_config.json": {"eos_token_id": 900}})
    ran = cli("explain", "it never stops", runs_on)
    assert (ran.code, ran.out.splitlines()[0]) == (0, f"{runs_on} has stop-token-undeclared.")
    ran = cli("explain", "-", folder_of(chat_model(masking())), stdin="it never stops")
    assert (ran.code, "has none of the likely causes" in ran.out, "Not found in its files: stop-token" in ran.out) == (
        1,
        True,
        True,
    )
    assert "has template-lacks-tools" in cli("explain", "function calling does not work", runs_on).out


def test_each_printed_command_has_the_option_that_its_rule_needs(cli, folder_of):
    (entry,) = explain("template-lacks-tools")
    command = entry.command.replace("MODEL", str(folder_of(chat_model(masking())))).split()[1:]
    assert "warning template-lacks-tools" in cli(*command).out
    assert [explain(rule)[0].command.split()[5] for rule in ("differs-from-base", "loaders-disagree")] == [
        "--against",
        "--with",
    ]


def test_a_rule_of_audit_is_explained_and_is_not_selected_in_check(cli):
    shown = " ".join(cli("explain", "answer-cut-off").out.split())
    assert "Truncation removes every token that carries loss from some rows of a data set." in shown
    assert "vocabdb audit DATA --model MODEL" in shown
    assert {*IN_DATA, *RULE_NAMES} == {row["rule"] for row in cli("explain", "-f", "json").json}
    assert "`vocabdb audit` looks for it" in cli("check", EXAMPLES / "base", "--select", "answer-cut-off").err


def test_every_rule_that_another_hides_exists():
    assert {name for rule in all_rules() for names in rule.hides.values() for name in names} <= {*RULE_NAMES}
