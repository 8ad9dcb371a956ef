"""An emulation of one tested llama.cpp build: whether it loads a GGUF, which ids it gives, and where it stops."""

from dataclasses import dataclass

from packaging.version import Version

from vocabdb.chat.templates import Stops
from vocabdb.loaders.emulation import Emulated
from vocabdb.loaders.file import alone
from vocabdb.loaders.llama_cpp.vocabulary import in_tested_build, stop_ids
from vocabdb.loaders.protocol import Cause, Loader, Outcome, Refused, Unknown, unmeasured
from vocabdb.text import quoted
from vocabdb_data.llama_cpp import llama_cpp
from vocabdb_ingest import Model, ParsedFile

LLAMA_CPP = "llama.cpp"
_AGAIN = "Convert the model again."


class EmulatedLlamaCpp(Loader):
    name = LLAMA_CPP
    version: Version

    def __init__(self, version: Version) -> None:
        self.version = version

    def reads(self, model: Model) -> bool:
        return has_gguf(model)

    def load(self, model: Model) -> Outcome:
        facts = llama_cpp()
        if (own := alone(model, "gguf")) is None:
            return Unknown(self, f"the model has no file that {self} reads")
        if self.version != Version(str(facts.tested_build)):
            return unmeasured(self, f"b{facts.tested_build}", LLAMA_CPP)
        file = own.model_files.primary
        if cause := refusal_by_all(file) or _refusal_by_tested_build(file):
            return Refused(self, cause)
        name = file.details.architecture
        doubts = (
            ()
            if name in (None, *facts.architectures)
            else (f"{self} may not know the architecture {quoted(name or '')}",)
        )
        return InLlamaCpp(self, own, in_tested_build(own.tokenizer), unexamined=doubts)

    @property
    def requirement(self) -> str:
        return f"{self.name}==b{self.version}"

    def __str__(self) -> str:
        return f"{self.name} b{self.version}"


def tested_build() -> EmulatedLlamaCpp:
    return EmulatedLlamaCpp(Version(str(llama_cpp().tested_build)))


def has_gguf(model: Model) -> bool:
    return any(file.format == "gguf" for file in model.model_files.files)


@dataclass(frozen=True, eq=False)
class InLlamaCpp(Emulated):
    """A GGUF model as vocabdb predicts that llama.cpp would load it."""

    def stops(self) -> list[Stops]:
        return stops_of(self.model)


def stops_of(model: Model) -> list[Stops]:
    if model.tokenizer.format != "gguf":
        return []
    ids = stop_ids(model.model_files, model.tokenizer)
    file = model.model_files.primary.name
    return [Stops(LLAMA_CPP, ids, file, LLAMA_CPP, "Set tokenizer.ggml.eot_token_id to {id}.")]


def refusal_by_all(file: ParsedFile) -> Cause | None:
    """Return the reason why every build of llama.cpp refuses the GGUF `file`, or None if there is no such reason.

    The cause names the `check` rule that reports it, which is `does-not-load` unless a more specific one exists.
    """
    assert file.tokenizer
    name = file.name
    native = file.tokenizer.settings.native
    if file.details.refusal:
        return Cause(
            f"llama.cpp refuses {name}: {file.details.refusal}", "", "Correct that, or convert the model again.", name
        )
    if native["model"] is None:
        return Cause(f"{name} has no tokenizer.ggml.model, so llama.cpp refuses it", "", _AGAIN, name)
    if native["model"] in ("gpt2", "gemma4") and file.tokenizer.merges is None and native["pre"] != "kimi-k2":
        text = f'{name} is a BPE GGUF with no merges, so llama.cpp stops with "cannot find tokenizer merges"'
        return Cause(text, "", "Convert the model again, with merges.txt or tokenizer.json beside it.", name)
    if file.identity.size < (file.details.least_size or 0):
        return Cause(
            f"{name} is cut off", "data is not within the file bounds", "Download it again.", name, "stub-file"
        )
    names = file.tokenizer.model_entries["token"].to_pylist()
    if len(names) - names.count("") != len({*names} - {""}):
        return Cause(f"{name} holds a token twice", "", _AGAIN, name, "repeated-token")
    return None


def _refusal_by_tested_build(file: ParsedFile) -> Cause | None:
    assert file.tokenizer
    facts, model, pre = llama_cpp(), *(file.tokenizer.settings.native[key] for key in ("model", "pre"))
    if model not in facts.models:
        return Cause(f"it does not know the tokenizer model {quoted(model)}", "unknown tokenizer", _AGAIN, file.name)
    if model == "gpt2" and pre and (pre not in facts.pre or pre in facts.recent):
        return Cause(
            f"it does not know the pre-tokenizer {quoted(pre)}", "unknown pre-tokenizer type", _AGAIN, file.name
        )
    return None
