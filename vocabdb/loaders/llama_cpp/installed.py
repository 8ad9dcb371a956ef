"""The loader that runs an installed llama.cpp: llama-tokenize for ids, and llama-server, if present, for chats."""

import json
import math
import re
import secrets
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering, failed
from vocabdb.chat.templates import Stops
from vocabdb.disk.scratch import scratch_folder
from vocabdb.errors import CannotEncodeError, LoaderError
from vocabdb.loaders import process
from vocabdb.loaders.file import alone
from vocabdb.loaders.llama_cpp.emulated import LLAMA_CPP, has_gguf, stops_of
from vocabdb.loaders.llama_cpp.served import LlamaServer
from vocabdb.loaders.program import one_line
from vocabdb.loaders.protocol import (
    BosAndEos,
    Loaded,
    Loader,
    Outcome,
    Refused,
    Setup,
    Unknown,
    bos_and_eos_from,
    folder_of,
)
from vocabdb.loaders.server import Server
from vocabdb_ingest import Model, new_gguf, read_header

_REFUSAL = re.compile(r"gguf_init_from\w+: (.*)|error loading model: (.*)|(GGML_ASSERT\(.*failed)|what\(\):\s*(.*)")
_TEMPLATE_ERROR = re.compile(
    r"(?s)(?:templates_init: error|chat template parsing error): (?:[^\n]*\n-+\n)?(.*?)(?:\n[^\n]* E |\Z)"
)
_SOCKET_PATH_BYTES = 100
_SERVER_OPTIONS = ("--offline", "--no-webui", "--no-warmup", "--jinja", "-c", "512", "-np", "1", "-t", "1", "-ngl", "0")
_WIDTH = 32
_KEYS = {
    "general.architecture": "llama",
    **{f"llama.{key}": _WIDTH for key in ("embedding_length", "feed_forward_length")},
    **{f"llama.{key}": 1 for key in ("block_count", "attention.head_count")},
    "llama.context_length": 512,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
}
_NORMS = ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm")
_SQUARES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")


def installed(text: str, _: Setup) -> "InstalledLlamaCpp | None":
    """Return a loader for the llama.cpp program that the `--with` value `text` names, or None if it names another.

    llama-server is looked for beside llama-tokenize, and the other way round.
    """
    program = process.find_program("llama-tokenize" if text == LLAMA_CPP else text)
    if program is None and text == LLAMA_CPP:
        raise LoaderError("--with llama.cpp: llama-tokenize is not on PATH; give its path")
    if program is None or not re.search("llama|tokenize", (name := process.program_name(program))) or name == "ollama":
        return None
    tokenize, server = (
        process.find_program(str(Path(program).with_name(f"llama-{each}"))) for each in ("tokenize", "server")
    )
    if name == "llama-server" and tokenize is None:
        raise LoaderError(f"--with {text}: llama-tokenize is not beside it; start the server, and give its URL")
    return InstalledLlamaCpp(tokenize if tokenize and name == "llama-server" else program, server)


class InstalledLlamaCpp(Loader):
    name = LLAMA_CPP
    is_real = needs_files = True

    def __init__(self, tokenize: str, server: str | None) -> None:
        self.tokenize, self.server = tokenize, server

    def reads(self, model: Model) -> bool:
        return has_gguf(model)

    def load(self, model: Model) -> Outcome:
        if (own := alone(model, "gguf")) is None:
            return Unknown(self, f"the model has no file that {self.tokenize} reads")
        path = folder_of(own) / own.model_files.primary.name
        try:
            plain, log = self.run(path, "a", special=False)
        except CannotEncodeError as error:
            return Refused(self, error=str(error))
        return InLlamaTokenize(self, own, path=path, plain=plain, log=log)

    def run(self, path: Path, text: str, special: bool) -> tuple[list[int], str]:
        """Run llama-tokenize on `text` with the GGUF at `path`, and return the ids and the program's log."""
        command = [
            self.tokenize,
            "-m",
            str(path),
            "--ids",
            "--stdin",
            "--no-escape",
            *([] if special else ["--no-bos"]),
        ]
        with process.running(command, self.tokenize) as program:
            output = program.ask(text.encode(), is_last=True, one_line=False)
            printed = re.search(rb"(?m)^\[[\d, -]*\]\r?$", output)
            has_failed = program.exit_code() != 0
            log = program.log()
            if has_failed and (refusal := _REFUSAL.search(log)):
                raise CannotEncodeError(one_line(refusal[refusal.lastindex or 0]).replace(str(path), path.name))
            if has_failed or not printed:
                raise program.crashed()
            return json.loads(printed[0]), log


@dataclass(frozen=True, eq=False)
class InLlamaTokenize(Loaded):
    """A GGUF model that is encoded by running a real llama-tokenize.

    `plain` are the ids of "a" with no BOS, and `log` is what the program printed while it loaded the file.
    """

    loader: InstalledLlamaCpp
    path: Path = field(kw_only=True)
    plain: list[int] = field(kw_only=True)
    log: str = field(kw_only=True)

    is_slow = True
    adds_bos_to_chats = True

    @property
    def own_template(self) -> str | None:
        return self.loader.server and "llama-server"

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.loader.run(self.path, text, special=False)[0] for text in texts]

    def bos_and_eos(self) -> BosAndEos | None:
        """Return the ids that llama.cpp puts before and after a text, or None if they cannot be told.

        llama-tokenize adds an EOS only together with a BOS, so where it adds no BOS the EOS is read from the GGUF.
        """
        found = bos_and_eos_from(self.plain, self.loader.run(self.path, "a", special=True)[0])
        return found and (found if found[0] else ([], self.model.tokenizer.pipeline.bos_and_eos()[1]))

    def stops(self) -> list[Stops]:
        listed = re.findall(r"- (\d+) \('(.*)'\)", self.log.partition("printing all EOG tokens")[2])
        ids = sorted({int(token_id) for token_id, name in listed if f"removing '{name}'" not in self.log})
        return [Stops(s.loader, ids or s.ids, s.source, s.subject, s.remedy) for s in stops_of(self.model)]

    def render(self, chats: Sequence[Chat], now: datetime = FIXED_DAY) -> list[Rendering]:
        """Render `chats` in a temporary llama-server that is started with this model's tokenizer and chat template."""
        if self.loader.server is None:
            return [failed("unrendered", f"there is no llama-server beside {self.loader.tokenize}")] * len(chats)
        with scratch_folder() as scratch:
            model = scratch / "model.gguf"
            write_stand_in(self.path, model)
            key = secrets.token_hex(16)
            address, server = _private_address(scratch, key)
            command = [self.loader.server, "-m", str(model), *address, *_SERVER_OPTIONS]
            variables = {"LLAMA_API_KEY": key}
            with process.running(command, self.loader.server, logs_answers=True, variables=variables) as program:
                if not _becomes_ready(server, program):
                    return [_failure_at_start(program)] * len(chats)
                return [LlamaServer(server, {}).rendering(chat) for chat in chats]


def _private_address(scratch: Path, key: str) -> tuple[list[str], Server]:
    """Return the options that say where our own llama-server listens, and a client for it that sends `key`.

    That is a socket in the private folder `scratch`, or a free port on loopback where the system cannot make one there.
    """
    path = str(scratch / "s.sock")
    if hasattr(socket, "AF_UNIX") and len(path.encode()) <= _SOCKET_PATH_BYTES:
        return ["--host", path], Server("http://llama-server", socket=path, key=key)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return ["--host", "127.0.0.1", "--port", str(port)], Server(f"http://127.0.0.1:{port}", key=key)


def _becomes_ready(server: Server, program: process.LoaderProcess) -> bool:
    deadline = time.monotonic() + process.SECONDS
    while program.exit_code(0) is None:
        with suppress(LoaderError):
            if server.call("/health").status == 200:
                return True
        if time.monotonic() > deadline:
            raise program.error(f"no answer in {process.SECONDS} s; check that it runs by itself")
        time.sleep(0.02)
    return False


def _failure_at_start(program: process.LoaderProcess) -> Rendering:
    if error := _TEMPLATE_ERROR.search(program.log()):
        return failed("syntax", f"llama-server exits at start: {one_line(error[1])}")
    last_words = one_line(program.last_words())
    return failed("unrendered", f"llama-server does not start on a model with this tokenizer ({last_words})")


def write_stand_in(source: Path, target: Path) -> None:
    """Write a dummy GGUF to `target`, with the tokenizer of the GGUF `source` and one small layer of zero weights.

    The `tokenizer.*` keys are copied byte for byte, and so is `general.name`, by which llama.cpp recognizes Phi-3.
    """
    with source.open("rb") as stream:
        header = read_header(stream)
    kept = [
        header.raw[start:end]
        for key, (start, end) in header.spans.items()
        if key.startswith(("tokenizer.", "general.name"))
    ]
    shapes: dict[str, tuple[int, ...]] = {"token_embd": (_WIDTH, len(header.values["tokenizer.ggml.tokens"]))}
    shapes |= dict.fromkeys(_NORMS, (_WIDTH,)) | {f"blk.0.{name}": (_WIDTH, _WIDTH) for name in _SQUARES}
    with target.open("wb") as stream:
        stream.write(new_gguf(_KEYS, kept, {f"{name}.weight": shape for name, shape in shapes.items()}))
        stream.truncate(stream.tell() + sum(4 * math.prod(shape) for shape in shapes.values()))
