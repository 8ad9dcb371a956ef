"""What a template's text means: a sample chat as it renders, and the control tags told from ordinary words."""

import re
from difflib import SequenceMatcher
from itertools import takewhile

import msgspec

from vocabdb.chat.matrix import ANSWER, MESSAGES, QUESTION, SYSTEM, in_parts
from vocabdb.chat.rendering import Chat, Renderer, Rendering

# Sample chats that any server accepts, since each ends with a user message.
OPEN_CHATS: dict[str, Chat] = {
    "a chat": {"messages": MESSAGES[:3], "add_generation_prompt": True},
    "a chat with a system message": {"messages": [SYSTEM, QUESTION], "add_generation_prompt": True},
}
_QUESTION, _EARLIER_ANSWER, _LAST_QUESTION, _LAST_ANSWER = (message["content"] for message in MESSAGES)
_THOUGHT = "Blue and green"
_THOUGHTFUL = ANSWER | {"reasoning_content": _THOUGHT, "thinking": _THOUGHT}
# Such as <|im_start|>, </think>, <|channel>, [INST] and /no_think.
MARKER = re.compile(r"<[^<>\s\"'=]{1,60}>|\[/?[A-Z][A-Z_]{1,30}\]|(?<![\w/.:])/[a-z_]{3,20}\b(?![./])")


class Conversation(msgspec.Struct, frozen=True):
    """What a chat template renders for the sample chat `MESSAGES`, which has two questions and two answers.

    `text` is the whole chat. `prompt` and `unprompted` stop at the last question, with and without a generation prompt.
    `after_reasoning` is what stands between an answer's reasoning and its text.
    """

    text: str
    prompt: str
    unprompted: str
    after_reasoning: str = ""

    @property
    def opening(self) -> str:
        return self.text.partition(_QUESTION)[0]

    @property
    def after_answers(self) -> tuple[str, str]:
        """The template's text after the first answer, and its text after the last. In some templates the two differ."""
        earlier = self.text.partition(_EARLIER_ANSWER)[2].partition(_LAST_QUESTION)[0]
        return earlier, self.text.partition(_LAST_ANSWER)[2]

    @property
    def before_answer(self) -> str:
        return self.text.partition(_QUESTION)[2].partition(_EARLIER_ANSWER)[0] if _EARLIER_ANSWER in self.text else ""

    @property
    def lead_in(self) -> str:
        """The text between the generation prompt and an answer's content, which the model has to generate itself."""
        gap = self.before_answer
        return (
            gap.removeprefix(self.end_of_prompt)
            if self.end_of_prompt.strip() and gap.startswith(self.end_of_prompt)
            else ""
        )

    @property
    def end_of_prompt(self) -> str:
        return self.prompt.partition(_LAST_QUESTION)[2]


def conversation_by(renderer: Renderer, variables: Chat) -> Conversation | Rendering:
    """Render the sample chat with `renderer`. Return a `Conversation`, or the failed `Rendering` with the error."""
    shapes = ((MESSAGES, False), (MESSAGES[:3], True), (MESSAGES[:3], False), ((QUESTION, _THOUGHTFUL), False))
    chats = [
        {**variables, "messages": [*map(style, messages)], "add_generation_prompt": prompts}
        for style in (dict, in_parts)
        for messages, prompts in shapes
    ]
    found = renderer(chats)
    for whole, prompt, unprompted, thoughtful in (found[:4], found[4:]):
        if _LAST_QUESTION in whole.text or _LAST_QUESTION in prompt.text:
            between, has_answer, _ = thoughtful.text.partition(_THOUGHT)[2].partition(_EARLIER_ANSWER)
            return Conversation(whole.text or prompt.text, prompt.text, unprompted.text, between if has_answer else "")
    return found[0] if found[0].fault else Conversation(found[0].text, found[1].text, found[2].text)


def is_marker(text: str) -> bool:
    """Return whether `text` has only control tags such as `<|im_start|>` or `[INST]`, and no ordinary word.

    A tag that is cut off at the start or the end of the text counts as a tag.
    """
    return not re.search(r"[^\W\d_]{2}", re.sub(r"<[^<>\s]*$|^[^<>\s]*>", "", MARKER.sub("", text.strip())))


def prose_in(text: str, known: str) -> list[str]:
    """Return the words of `text` that are not in `known`, ignoring case and control tags such as `<|im_start|>`."""
    lowered = {*re.findall(r"[^\W\d_]+", known.lower())}
    words = re.findall(r"[^\W\d_]{2,}", MARKER.sub(" ", text))
    return [word for word in dict.fromkeys(words) if word.lower() not in lowered]


def added_prose(wanted: str, found: str, known: str) -> str:
    """Return the first passage that the prompt `found` has and the expected prompt `wanted` lacks, or "" if none.

    A passage counts only if it has an ordinary word that is not in `known`.
    """
    if not prose_in(found, known):
        return ""
    old, new = (re.findall(r"\w+|\s+|.", text) for text in (wanted, found))
    spans = [(a, b) for tag, _, _, a, b in SequenceMatcher(None, old, new).get_opcodes() if tag != "equal"]
    for number, (start, end) in enumerate(spans):
        for later, its_end in spans[number + 1 :]:  # a chance match of a word or space does not end the passage
            end = its_end if later - end <= 3 else end
        if prose_in(text := "".join(new[start:end]), known):
            return text.strip()[:500]
    return " ".join(prose_in(found, known))[:500]


def shared_start(*texts: str) -> str:
    return "".join(column[0] for column in takewhile(lambda column: len({*column}) == 1, zip(*texts, strict=False)))
