"""Judge `--for` by real releases, and record those of transformers on which it is never wrong.

    python -m scripts.measure_releases CORPUS transformers 5.28.0 5.28.1
    python -m scripts.measure_releases CORPUS tokenizers 1.0.2

Each release is installed as `--with` does it. It is asked about every real folder beside CORPUS, and about every change
of the sweep in tests/loaders. An answer of ours is right, declined or wrong.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from packaging.version import Version

import vocabdb
from tests.support.builders import write
from tests.support.sweep import ALL_CHANGES, changed
from vocabdb.encode.behaviour import behaviour_key
from vocabdb.encode.probes import texts_around
from vocabdb.loaders import emulated, real
from vocabdb.loaders.environments import cache_folder
from vocabdb.loaders.program import Program
from vocabdb.loaders.protocol import Loaded, Outcome, Refused, Setup
from vocabdb_data import ROOT, classes
from vocabdb_data.probes import PROBES
from vocabdb_ingest import Model, folders_at
from vocabdb_ingest.assemble.folders import read_folder

_MARKERS = ("<s>", "</s>", "<|im_end|>", "<|endoftext|>", "<mask>", "<new>")
TEXTS = [*PROBES.values(), *texts_around(_MARKERS), "a [SEP] b <unk> <one>", "<extra_id_1> a"]
_ids_by_behaviour: dict[str, list[list[int]]] = {}


def models_in(corpus: Path, scratch: Path) -> dict[str, Model]:
    folders = {
        f"{name}: {change}": write(scratch / str(n), changed(name, change))
        for n, (name, change) in enumerate(ALL_CHANGES)
    }
    found = (path for pattern in ("corpus/*", "wild/*", "cases/*/*") for path in sorted(corpus.parent.glob(pattern)))
    folders |= {str(path.relative_to(corpus.parent)): path for path in found if path.is_dir()}
    models = {}
    for name, path in folders.items():
        for files in read_folder(next(folders_at(path)))[:1]:
            if files.tokenizer and not files.tokenizer.pipeline.model.config.get("dropout"):  # no two calls agree
                models[name] = Model(name, files, "", folder=path)
    return models


def verdict(ours: Outcome, loader: Program, model: Model) -> str:
    if isinstance(ours, Refused) and ours.cause and ours.cause.kind == "refused":
        return "right" if _answer(loader, model) is None else f"wrong: it loads, though {ours.cause.text}"
    if not isinstance(ours, Loaded) or ours.tokenizer is None:
        return "declined"
    try:
        key = behaviour_key(ours.tokenizer)
        ids = _ids_by_behaviour[key] = _ids_by_behaviour.get(key) or ours.encode(TEXTS)
    except vocabdb.VocabdbError:
        return "declined"
    before, after = ours.bos_and_eos() or ([], [])
    theirs = _answer(loader, ours.model)
    if theirs == [*ids, before + ids[0] + after]:
        return "right"
    other = theirs and next((text for text, a, b in zip(TEXTS, ids, theirs, strict=False) if a != b), "BOS and EOS")
    return f"wrong: other ids for {other!r}" if theirs else "wrong: it is refused"


def _answer(loader: Program, model: Model) -> list[list[int]] | None:
    """The ids of TEXTS, and of the first with its BOS and EOS. None if the loader fails."""
    requests = [
        loader.load_request(model),
        *({"op": "encode", "texts": t, "special": s} for t, s in ((TEXTS, False), (TEXTS[:1], True))),
    ]
    answers = [loader.lines.ask(request) for request in requests]
    return [*answers[1]["ids"], *answers[2]["ids"]] if all("ids" in each for each in answers[1:]) else None


def description_of(version: str, scratch: Path) -> dict[str, Any]:
    packages = next(cache_folder().glob(f"transformers-{version}-{sys.implementation.cache_tag}"))
    command = [sys.executable, "-S", str(Path(__file__).with_name("describe_transformers.py")), str(scratch / "facts")]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(packages)}, check=True, capture_output=True)
    return dict(json.loads((scratch / "facts").read_bytes()))


def record(major: int, descriptions: dict[str, dict[str, Any]]) -> None:
    """Write the releases as `vocabdb_data.classes` reads them, an entry a line."""
    blocks, newer = [], {}
    for version in sorted(descriptions, key=Version, reverse=True):
        own = {section: value for section, value in descriptions[version].items() if section != "version"}
        changes = (_section(name, value, newer.get(name)) for name, value in own.items())
        blocks.append(f'"{version}": {{' + ",".join(f"\n{line}" for line in changes if line) + "}")
        newer = own
    (ROOT / f"transformers-{major}.json").write_text("{\n" + ",\n".join(blocks) + "\n}\n", encoding="utf-8")
    classes.changes_of.cache_clear()
    classes.release.cache_clear()


def _section(name: str, value: Any, newer: Any) -> str:
    if value == newer or not isinstance(value, dict):
        return "" if value == newer else f'"{name}": {json.dumps(value)}'
    own = {key: item for key, item in value.items() if item != (newer or {}).get(key, False)}
    lines = [f'  "{key}": {json.dumps(item, ensure_ascii=False)}' for key, item in own.items()]
    gone = ", ".join(f'"{key}": false' for key in newer or () if key not in value)
    return f'"{name}": {{\n' + ",\n".join([*lines, *([f"  {gone}"] if gone else [])]) + "\n}"


def measure(library: str, version: str, models: dict[str, Model], scratch: Path) -> None:
    loader, major = real(f"{library}=={version}", Setup(False, print)), Version(version).major
    assert isinstance(loader, Program)
    known = {each: classes.described(each) for each in classes.measured(major) if library == "transformers"}
    if library == "transformers" and version not in known:
        record(major, known | {version: description_of(version, scratch)})
    ours = emulated(loader.requirement)
    verdicts = {name: verdict(ours.load(model), loader, model) for name, model in models.items() if loader.reads(model)}
    loader.close()
    wrong = [f"  {name}: {found}" for name, found in verdicts.items() if found.startswith("wrong")]
    print(loader, dict(Counter(found.partition(":")[0] for found in verdicts.values())), *wrong, sep="\n", flush=True)
    if wrong and library == "transformers" and version not in known:
        record(major, known)


def main(corpus: str, library: str, *versions: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        models = models_in(Path(corpus).resolve(), Path(scratch))
        for version in versions:
            measure(library, version, models, Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
