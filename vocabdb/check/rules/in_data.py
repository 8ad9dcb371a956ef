"""The faults that `audit` finds in the rows of a data set, with their severities, messages and fixes."""

from collections.abc import Sequence
from dataclasses import dataclass

from vocabdb.check.findings import Severity
from vocabdb.check.rule import Rule
from vocabdb.errors import UsageError, suggestion

_A_SEVERITY = {"error": "an error", "warning": "a warning", "note": "a note"}


@dataclass(frozen=True)
class Wording:
    """What `audit` says of the rows that break one rule.

    In `message`, `{rows}` stands for the count of rows and `{names}` for the tokens or characters that were found.
    """

    severity: Severity
    message: str
    fix: str

    def as_rule(self, name: str) -> Rule:
        message = self.message.replace(": {names}", "").replace("column {names}", "column of a data set")
        summary, _, more = message.format(rows="some rows of a data set").partition(". ")
        summary = f"{summary[0].upper()}{summary[1:].rstrip('.')}."
        return Rule(
            name, summary, f"{more} `vocabdb audit` reports it as {_A_SEVERITY[self.severity]}. {self.fix}".strip()
        )


IN_DATA = {
    "bad-row": Wording("error", "{rows} cannot be used.", "Correct or remove each. A trainer stops at the first."),
    "template-refuses-row": Wording(
        "error", "The template fails on {rows}.", "Put the messages into the order and the shape that it asks for."
    ),
    "template-drops-message": Wording(
        "error",
        "The template leaves a message out of {rows}: {names}.",
        "Use only the roles that it knows, or move that text into a question.",
    ),
    "response-template-split": Wording(
        "error",
        "The response template gets other ids in context than alone, so it is not found in {rows}.",
        "Give the trainer the ids that it has in context, or let it start and end at a special token.",
    ),
    "response-template-missing": Wording(
        "error",
        "The response template is not in {rows}.",
        "Copy the header of an answer from `vocabdb prompt`. In a shell, write a line break as $'\\n'.",
    ),
    "no-loss": Wording("error", "No token carries loss in {rows}.", "Remove them, or give each an answer."),
    "answer-cut-off": Wording(
        "error",
        "Truncation removes every token that carries loss from {rows}.",
        "Raise the maximum length, or remove those rows.",
    ),
    "sharegpt-roles": Wording(
        "warning",
        "ShareGPT's roles, such as human and gpt, are in {rows}. They are counted as user and assistant, as "
        "LLaMA-Factory and Axolotl map them. trl does not, and most templates then drop or mislabel those messages.",
        "For trl, rename the roles to user and assistant.",
    ),
    "prompt-beside-messages": Wording(
        "warning",
        "A prompt column lies beside the messages or the text of {rows}, so trl stops with KeyError: 'completion'.",
        "For trl, remove that column.",
    ),
    "prompt-alone": Wording(
        "warning",
        "There is a prompt and no answer in {rows}. GRPO takes that; trl's SFTTrainer stops with KeyError.",
        "For supervised training, add a completion, or name its column with --column completion=COLUMN.",
    ),
    "system-column": Wording(
        "warning",
        "A system prompt is in a column of its own in {rows}. trl ignores that column.",
        "For trl, make it the first message.",
    ),
    "weight-ignored": Wording(
        "warning",
        "A message has the weight 0 in {rows}. trl ignores that and trains on it, and it is counted so here.",
        "For trl, put the earlier turns into prompt and the last answer into completion.",
    ),
    "trl-prefers-column": Wording(
        "warning",
        "A text or an input_ids column lies beside what is counted in {rows}, and changes what trl trains on.",
        "Remove that column, or count it with --column text=text.",
    ),
    "empty-answer": Wording(
        "warning", "An answer is empty in {rows}.", "Remove them, or the model learns to say nothing."
    ),
    "stop-token-cut-off": Wording(
        "warning",
        "Truncation removes the last stop token from {rows}, which teaches the model not to stop.",
        "Raise the maximum length, or remove those rows.",
    ),
    "row-cut": Wording(
        "warning", "Truncation shortens {rows}.", "Raise the maximum length, or split or remove those rows."
    ),
    "special-token-in-message": Wording(
        "warning",
        "A message holds the text of a special token in {rows}, and the model gets that token: {names}.",
        "Take it out of the messages. The template adds its own.",
    ),
    "arguments-escaped-twice": Wording(
        "warning",
        "A call's arguments are JSON text in {rows}, and the template quotes that text again.",
        "Parse the arguments into a mapping.",
    ),
    "null-in-tool": Wording(
        "warning",
        "Parquet has filled the keys of other rows into a tool or a call in {rows}, and the model gets them as nulls.",
        "Keep the data as JSON Lines, or store the tools and the arguments as JSON text and parse them on loading.",
    ),
    "column-not-read": Wording(
        "warning",
        "The column {names} is not counted, though it may be a part of the prompt.",
        "Name it, as in --column prompt=question or --column input=context.",
    ),
    "double-bos": Wording(
        "warning",
        "Two BOS tokens open {rows}.",
        "Take BOS out of the text, or encode it with add_special_tokens=False.",
    ),
    "text-lost": Wording(
        "warning", "The tokenizer drops characters in {rows}: {names}.", "Replace them, or take another tokenizer."
    ),
    "unknown-token": Wording(
        "warning", "Text is tokenised as the unknown token in {rows}.", "Replace that text, or add tokens for it."
    ),
    "untrained-token": Wording(
        "warning",
        "Tokens that the weights seem never to have trained are used in {rows}: {names}.",
        "Fine-tune with the embedding and the output layer unfrozen. LoRA leaves both as they are.",
    ),
    "class-contradicts-file": Wording(
        "warning",
        "The tokenizer class gives other ids than the vocabulary file in {rows}. Engines that read the file, and a "
        "GGUF that is made from it, never produce those.",
        "`vocabdb check` names the cause, and prints the repair.",
    ),
    "row-not-rendered": Wording(
        "warning",
        "vocabdb's renderer cannot finish {rows}, so they are neither checked nor counted.",
        "`vocabdb prompt --with` asks transformers itself.",
    ),
    "trl-needs-conversion": Wording(
        "note",
        "The chat in {rows} is counted as it is meant. As it stands, trl drops such a row or stops at it.",
        "For trl, make it a column of messages: a list, in which each has a role and a content.",
    ),
    "spaces-squeezed": Wording(
        "note", "A run of white space becomes one space in {rows}.", "If indents matter, take another tokenizer."
    ),
    "added-token-unused": Wording(
        "note",
        "No row uses these added tokens: {names}.",
        "None is needed, unless you added them to train them: then check their spelling.",
    ),
}


def rules_of_audit(names: Sequence[str]) -> set[str]:
    for name in names:
        if name not in IN_DATA:
            raise UsageError(f"audit has no rule named {name}.{suggestion(name, IN_DATA)}")
    return {*names}
