"""The reported cases in the folder `field-cases` beside the corpus: each gives its answer, and its twin is clean."""

import pytest

# By case: the `--use`, and the errors and warnings that it must give.
ANSWERS = {
    "base-model-served-as-chat": ([], []),
    "blank-special-tokens-old-llama": ([], ["error does-not-load", "warning special-id-mismatch"]),
    "byte-level-under-llama-class": ([], ["error class-contradicts-file"]),
    "clip-pipeline": ([], []),
    "ctc-no-unk": ([], ["error missing-unk", "error repeated-token", "warning missing-unk"]),
    "domain-words-marked-control": ([], ["warning word-marked-special"]),
    "embedder-without-tokenizer-json": ([], []),
    "first-merge-lost": ([], ["warning broken-merge"]),
    "genai-config": ([], []),
    "gguf-added-tokens-left-out": ([], ["error rows-without-tokens"]),
    "gpt2-eos-past-last-row": ([], ["error tokens-without-rows"]),
    "layer-types": ([], ["warning does-not-load"]),
    "no-generation-prompt-branch": (["training"], ["warning template-lacks-prompt"]),
    "one-tool-call-only": (["tools"], ["warning template-refuses"]),
    "past-tool-calls-not-rendered": (["tools"], ["warning tool-text-garbled", "warning template-garbles-shape"]),
    "saved-by-5": ([], ["warning needs-newer-library"]),
    "stale-post-processor": ([], ["error special-id-mismatch"]),
    "tool-string-args-unescaped": (["tools"], ["warning tool-text-garbled"]),
    "unk-not-wired": ([], ["warning missing-bytes"]),
    "vision-model-text-only-template": ([], ["error template-lacks-image"]),
    "whisper-generation-config-bare": ([], ["warning generation-ids-missing"]),
    "wordpiece-without-model-type": ([], []),
}


@pytest.fixture
def cases(corpus):
    return corpus.parent / "field-cases"


@pytest.mark.parametrize("name", ANSWERS)
def test_a_case_gives_its_answer_and_its_twin_is_clean(db, cases, name):
    uses, answer = ANSWERS[name]

    def faults(folder):
        found = db.check(folder, uses=uses, ignore=["assistant-mask"])  # neither twin has a generation block
        return list(dict.fromkeys(f"{each.severity} {each.rule}" for each in found if each.severity != "note"))

    assert faults(cases / name / "faulty") == answer
    assert [fault for twin in (cases / name).glob("healthy") for fault in faults(twin)] == []


@pytest.mark.parametrize(
    ("name", "fact"),
    [
        ("base-model-served-as-chat", "Has no chat template"),
        ("embedder-without-tokenizer-json", "tokenizers, transformers.js (no tokenizer.json; `vocabdb convert` writes"),
        ("wordpiece-without-model-type", "transformers.js 2 (a model with no type)"),
    ],
)
def test_the_first_lines_give_the_cause_where_it_is_no_fault(cli, cases, name, fact):
    faulty, twin = (cli("check", cases / name / each).out.splitlines()[:4] for each in ("faulty", "healthy"))
    assert (fact in " ".join(faulty), fact in " ".join(twin)) == (True, False)


def test_explain_does_not_deny_what_check_reports(cli, cases):
    ran = cli(
        "explain", "the model forgets which tools it already called", cases / "past-tool-calls-not-rendered/faulty"
    )
    assert (ran.code, "has tool-text-garbled." in ran.out) == (0, True)
