"""Rendering a stranger's chat template, in a process that is bounded in steps, memory, time and output."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from vocabdb_ingest import ChatTemplate

MESSAGES = (
    {"role": "user", "content": "Name a colour"},
    {"role": "assistant", "content": "Teal, I think"},
    {"role": "user", "content": "And another"},
    {"role": "assistant", "content": "Ochre, then"},
)
SECONDS = 10


@dataclass(frozen=True)
class Conversation:
    text: str
    file: str

    @property
    def after_answers(self) -> tuple[str, str]:
        """What the template puts after an earlier answer, and after the last one. Some tell the two apart."""
        _, earlier, question, last = (message["content"] for message in MESSAGES)
        return self.text.partition(earlier)[2].partition(question)[0], self.text.partition(last)[2]


def render_conversation(template: ChatTemplate, roles: dict[str, str]) -> Conversation | None:
    """None if the template fails or passes a bound."""
    variables = {f"{role}_token": token for role, token in sorted(roles.items())}
    variables_with_chat = {**variables, "messages": MESSAGES, "add_generation_prompt": False}
    text = _render(json.dumps({"template": template.template, "variables": variables_with_chat}))
    return Conversation(text, template.file) if text else None


@lru_cache(maxsize=256)
def _render(request: str) -> str:
    command = [sys.executable, "-P", str(Path(__file__).with_name("chat_sandbox.py"))]
    try:
        done = subprocess.run(command, input=request.encode(), capture_output=True, timeout=SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return ""
    return done.stdout.decode(errors="replace") if done.returncode == 0 else ""
