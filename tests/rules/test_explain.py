import traceback
from collections import Counter

import pytest

from tests.rules.models import llama_pieces, processor
from tests.support.templates import chat_model, masking
from vocabdb.check.explain import explain
from vocabdb.check.rules import RULE_NAMES, all_rules
from vocabdb.check.rules.in_data import IN_DATA
from vocabdb.errors import UsageError
from vocabdb_data import EXAMPLES
from vocabdb_data.phrases import causes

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
UNCOVERED = [
    "the tokenizer is very slow on long documents",
    "offset mapping is wrong for combining characters",
    "how do I train a new tokenizer from scratch",
    "word_ids() returns None for some positions",
    "huggingface/tokenizers: The current process just got forked, after parallelism has already been used",
    "RuntimeError: Already borrowed when two threads use the tokenizer",
    "The attention mask is not set and cannot be inferred from input",
    "TextEncodeInput must be Union[TextInputSequence, Tuple[InputSequence, InputSequence]]",
    "memory leak when calling the tokenizer in a loop",
    "Can't pickle the tokenizer with multiprocessing",
    "401 Client Error: Cannot access gated repo for tokenizer_config.json",
    "the model hallucinates facts about history",
    "tokens per second dropped after I upgraded llama.cpp",
    "Unable to create tensor, you should probably activate truncation and/or padding",
    "return_overflowing_tokens gives one more window than I expect",
    "building the wheel for tokenizers fails: can't find Rust compiler",
    "the model answers in English when I ask in German",
    "how many tokens does an image cost",
    "the context window is full after three messages",
    "training loss goes up after the second epoch",
]
UNRELATED = [
    "my car won't stop at red lights",
    "TypeError: 'NoneType' object is not iterable",
    "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)",
    'duplicate key value violates unique constraint "users_pkey"',
    "docker container keeps restarting and the logs are truncated",
    "JWT token is expired or invalid",
    "git says the file is too large to push",
    "the CSS grid has extra space at the bottom on Safari in landscape mode",
    "npm install fails with a permission error",
    "serde: missing field `name` at line 3 column 1",
    "the video keeps buffering when streaming over wifi",
    "UserWarning: Matplotlib is currently using agg",
    "segmentation fault when freeing the linked list twice",
    "my printer only prints gibberish since the driver update last week",
    "Django template is not found in the app folder",
    "kubernetes pod is stuck in terminating and does not stop",
    "what is the best recipe for pancakes",
    "the spreadsheet loses leading zeros when saving as CSV",
    "ImportError: libcudart.so.12: cannot open shared object file",
    "my CI cache miss makes the build slow",
]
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


def test_every_phrase_leads_to_its_rules_and_stands_in_one_list():
    phrases = []
    for cause in causes():
        texts = [*(f"Error: {text}" for text in cause.errors), *(f"tokenizer: {text}" for text in cause.generic)]
        for text in (*texts, *cause.symptoms):
            assert {*cause.rules} <= {entry.rule for entry in explain(text)}, text
        phrases += (text.casefold() for text in (*cause.errors, *cause.generic, *cause.symptoms))
    assert [phrase for phrase, count in Counter(phrases).items() if count > 1] == []


@pytest.mark.parametrize("text", UNCOVERED + UNRELATED)
def test_a_text_that_no_rule_covers_gets_no_cause(text):
    assert [entry.rule for entry in explain(text)] == []


def test_a_message_of_any_program_counts_only_where_a_tokenizer_is_in_sight():
    message = "RecursionError: maximum recursion depth exceeded"
    frame = 'Traceback (most recent call last):\n  File "transformers/tokenization_utils_fast.py", line 3, in f\n'
    assert (explain(message), explain(frame + message)[0].rule) == ([], "does-not-load")


def test_with_a_target_a_finding_is_neither_a_cause_by_chance_nor_denied(cli, folder_of):
    padded = chat_model(masking())
    padded["tokenizer_config.json"]["pad_token"] = "<|im_end|>"
    folder = folder_of(padded)
    ran = cli("explain", "the pad of my token crashes when I ask for stop times", folder)
    assert (ran.code, "pad-is-eos" in ran.out) == (1, False)
    outcomes = {row["rule"]: row["outcome"] for row in cli("explain", "it never stops", folder, "-f", "json").json}
    assert (outcomes["pad-is-eos"], outcomes["stop-token-undeclared"]) == ("unrelated", "absent")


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
        ("the model forgets which tools it already called", "tool-text-garbled"),
        ("Whisper crashes when I ask for timestamps", "generation-ids-missing"),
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
