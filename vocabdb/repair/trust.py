"""What `--trust` names: a file of the model, or another model."""

import os
from dataclasses import dataclass
from pathlib import Path

from vocabdb.editing.draft import Draft
from vocabdb.errors import TargetError
from vocabdb.output.display import listed
from vocabdb.targets import Model, Resolver, Target


@dataclass(frozen=True)
class Trust:
    """With another model, `files` are those that the two have in common."""

    files: tuple[str, ...] = ()
    model: Model | None = None


def trust_in(named: Target | None, model: Model, draft: Draft, resolver: Resolver) -> Trust:
    if named is None:
        return Trust()
    text = os.fspath(named)
    is_own = model.folder is not None and os.path.realpath(Path(text).parent) == os.path.realpath(model.folder)
    name = Path(text).name if is_own else text
    if name in draft.contents:
        is_source = draft.tokenizer.format == "gguf" and name in draft.vocabularies("tokenizer.json", "sentencepiece")
        return Trust((name,), Model(name, draft.assemble(name), name) if is_source else None)
    if "/" not in text and Path(text).suffix and not os.path.lexists(text) and resolver.stored(text) is None:
        raise TargetError(f"--trust {text}: {model.name} has no such file; it has {listed(list(draft.contents), 8)}")
    other = resolver.with_vocabulary(named)
    theirs = {file.identity.content_key for file in other.model_files.files}
    return Trust(tuple(file.name for file in model.model_files.files if file.identity.content_key in theirs), other)
