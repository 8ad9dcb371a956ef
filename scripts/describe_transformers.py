"""Measure what each tokenizer class of the installed transformers does, and save it as JSON.

scripts/measure_releases.py runs it with the Python of each release:  PYTHON scripts/describe_transformers.py FILE

Each class loads a tiny folder under every mix of the config keys that it takes. The folder's tokenizer.json has
marked stages, which show whether the class keeps them. `vocabdb_data.classes` describes the result.
"""

import base64
import hashlib
import inspect
import io
import itertools
import json
import logging
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers
import transformers
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from transformers.models.auto import tokenization_auto as auto

MAJOR = int(transformers.__version__.split(".")[0])
ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
STAGE_KEYS = ("add_prefix_space", "legacy", "do_lower_case", "strip_accents", "keep_accents", "split_by_punct")
STAGE_KEYS += ("tokenize_chinese_chars",)
BOS_AND_EOS_KEYS = ("add_bos_token", "add_eos_token", "legacy_behaviour")
VALUES = {"absent": None, "null": None, "true": True, "false": False}
MARK = {"type": "Replace", "pattern": {"String": "§"}, "content": "¶"}
MARKED_SPLIT = {"type": "CharDelimiterSplit", "delimiter": "§"}
NAMES = [f"<{role}>" for role in ROLES] + ["<|startoftranscript|>", "<|notimestamps|>", "[CLS]", "[SEP]", "<mark>"]
CHILDREN = {"normalizer": "normalizers", "pre_tokenizer": "pretokenizers", "decoder": "decoders"}
Tree = Any


def train(algorithm: str, rule: str) -> bytes:
    model = io.BytesIO()
    options = {"vocab_size": 50, "hard_vocab_limit": False, "minloglevel": 2, "normalization_rule_name": rule}
    options["control_symbols"] = [name for name in NAMES if name != "<unk>"]
    lines = iter(["a quick brown fox jumps over the lazy dog"] * 9)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines, model_writer=model, model_type=algorithm, **options
    )
    return model.getvalue()


PIECES = {(a, has): train(a, "nmt_nfkc" if has else "identity") for a in ("bpe", "unigram") for has in (True, False)}
CHARSMAP = base64.b64encode(ModelProto.FromString(PIECES["bpe", True]).normalizer_spec.precompiled_charsmap).decode()


def marked_json(algorithm: str, normalizer: dict[str, Any]) -> str:
    tokens = [*reversed(NAMES), "a", "<only-json>"]  # <unk> is at none of the ids that a class may insist on
    ids = {token: i for i, token in enumerate(tokens)}
    model = {
        "BPE": {"vocab": ids, "merges": [], "end_of_word_suffix": "</w>"},
        "Unigram": {"vocab": [[token, 0.0] for token in tokens], "unk_id": ids["<unk>"]},
        "WordPiece": {"vocab": ids, "unk_token": "<unk>", "continuing_subword_prefix": "##"},
    }[algorithm] | {"type": algorithm, "max_input_chars_per_word": 100}
    mark = ["<mark>", ids["<mark>"]]
    sections = {
        "normalizer": normalizer,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [MARKED_SPLIT]},
        "post_processor": {"type": "BertProcessing", "sep": mark, "cls": mark},
        "decoder": MARK,
    }
    return json.dumps({"version": "1.0", "added_tokens": [], "model": model, **sections})


def write_folder(folder: Path, cls: Any, has_charsmap: bool, has_json: bool, normalizer: Any = None) -> None:
    has_scores = MAJOR == 4 or any("piece" in name for name in source_files(cls))
    guess = "Unigram" if has_scores and "merges.txt" not in source_files(cls) else "BPE"
    algorithm = getattr(getattr(cls, "model", None), "__name__", guess)
    tokens = [*NAMES, "a", "b", "ab"]
    for path in folder.iterdir():
        path.unlink()
    for name in source_files(cls):
        if name.endswith((".model", ".spm")):
            (folder / name).write_bytes(PIECES["bpe" if algorithm == "BPE" else "unigram", has_charsmap])
        elif name.endswith(".json"):
            (folder / name).write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
        else:
            (folder / name).write_text("#version: 0.2\na b\n" if "merges" in name else "\n".join([*tokens, ""]))
    if has_json:
        charsmap = [{"type": "Precompiled", "precompiled_charsmap": CHARSMAP}] if has_charsmap else []
        normalizer = normalizer or {"type": "Sequence", "normalizers": [*charsmap, MARK]}
        (folder / "tokenizer.json").write_text(marked_json(algorithm, normalizer))


def source_files(cls: Any) -> list[str]:
    names = getattr(cls, "vocab_files_names", {})
    optional = ("tokenizer_file", "tokenizer_config_file", "normalizer_file", "target_vocab_file", "spm_file")
    return [name for key, name in names.items() if key not in optional and isinstance(name, str)]


def defaults_of(cls: Any) -> dict[str, Any]:
    """The arguments of the class, of the one that it converts from, and of those that it hands them on to."""
    hands_on = "args" in inspect.signature(cls.__init__).parameters
    parents = [each for each in reversed(cls.__mro__[1:]) if hands_on and ".models." in each.__module__]
    owners = filter(None, (getattr(cls, "slow_tokenizer_class", None), *parents, cls))
    return {name: p.default for owner in owners for name, p in inspect.signature(owner.__init__).parameters.items()}


def load(cls: Any, folder: Path, options: dict[str, Any], names_roles: bool = True) -> Any:
    roles = {f"{role}_token": f"<{role}>" for role in ROLES if names_roles}
    (folder / "tokenizer_config.json").write_text(json.dumps(roles | options))
    return cls.from_pretrained(folder)


def flattened(component: Any, section: str) -> list[dict[str, Any]]:
    if component is None or component["type"] != "Sequence":
        return [{"type": "Precompiled"} if c["type"] == "Precompiled" else c for c in [component] if c]
    return [stage for child in component[CHILDREN[section]] for stage in flattened(child, section)]


def stages_of(tokenizer: Any) -> dict[str, Any]:
    document = json.loads(tokenizer.backend_tokenizer.to_str())
    found: dict[str, Any] = {section: flattened(document[section], section) for section in CHILDREN}
    found = {name: "file" if MARK in stages or MARKED_SPLIT in stages else stages for name, stages in found.items()}
    model = {key: value for key, value in document["model"].items() if key not in ("vocab", "merges")}
    if model.get("unk_id") is not None and document["model"]["vocab"][model["unk_id"]][0] == "<unk>":
        model = {key: value for key, value in model.items() if key != "unk_id"} | {"unk_token": "<unk>"}
    found["model"] = "file" if all(stages == "file" for stages in found.values()) else [model]
    return found | {"vocabulary": "file" if "<only-json>" in tokenizer.get_vocab() else "sources"}


def bos_and_eos_of(tokenizer: Any) -> dict[str, Any]:
    """What goes around a text, and around a pair, whose items end with their type id."""
    first, second = tokenizers.Encoding(), tokenizers.Encoding()
    first.pad(1, pad_id=10**6)
    second.pad(1, pad_id=10**6 + 1, pad_type_id=1)
    names = {tokenizer.convert_tokens_to_ids(name): name.strip("<>") for name in NAMES[: len(ROLES)]}
    if isinstance(language := getattr(tokenizer, "src_lang", None), str):
        names[tokenizer.convert_tokens_to_ids(language)] = "src_lang"
    names |= {10**6: "$A", 10**6 + 1: "$B"}
    backend = tokenizer.backend_tokenizer
    found = [names.get(i) or backend.id_to_token(i) for i in backend.post_process(first).ids]
    if "<mark>" in found:
        return {"wrapping": "file", "pairing": "file"}
    pair = backend.post_process(first, second)
    items = zip(pair.ids, pair.type_ids, strict=True)
    return {"wrapping": found, "pairing": [f"{names.get(i) or backend.id_to_token(i)}:{kind}" for i, kind in items]}


def tree_of(results: dict[tuple[str, ...], Any], keys: list[str]) -> Tree:
    """Keys that make no difference are left out."""
    if not keys:
        return results[()]
    branches: dict[str, list[str]] = {}
    for value in dict.fromkeys(mix[0] for mix in results):
        branch = tree_of({mix[1:]: found for mix, found in results.items() if mix[0] == value}, keys[1:])
        branches.setdefault(json.dumps(branch), []).append(value)
    cases = {" ".join(values): json.loads(branch) for branch, values in branches.items()}
    return {keys[0]: cases} if len(cases) > 1 else next(iter(cases.values()))


def measure(cls: Any, folder: Path, has_json: bool, keys: list[str], read: Callable[[Any], Any]) -> dict[str, Tree]:
    results: dict[tuple[str, ...], dict[str, Any]] = {}
    for has_charsmap in (True, False):
        write_folder(folder, cls, has_charsmap, has_json)
        for mix in itertools.product(VALUES, repeat=len(keys)):
            options = {key: VALUES[value] for key, value in zip(keys, mix, strict=True) if value != "absent"}
            try:
                found = read(load(cls, folder, options))
            except Exception as error:
                found = {"refusal": f"{type(error).__name__}: {error}"}
            results[("true" if has_charsmap else "false", *mix)] = found
    plain = results[("true", *["absent"] * len(keys))]
    if "refusal" in plain:
        raise LookupError(plain["refusal"])
    return {
        name: tree_of({mix: found.get(name, plain.get(name)) for mix, found in results.items()}, ["charsmap", *keys])
        for name in (*plain, "refusal")
    }


def recipe_of(cls: Any, folder: Path, has_json: bool) -> dict[str, Tree] | None:
    taken = defaults_of(cls)
    try:
        keys = [key for key in BOS_AND_EOS_KEYS if key in taken or key.startswith("add_")]
        bos_and_eos = measure(cls, folder, has_json, keys, bos_and_eos_of)
        return bos_and_eos | measure(cls, folder, has_json, [key for key in STAGE_KEYS if key in taken], stages_of)
    except LookupError:
        return None


def traits_of(cls: Any, folder: Path) -> dict[str, Any]:
    flags = {"clean_text": False, "handle_chinese_chars": True, "strip_accents": None, "lowercase": False}
    write_folder(folder, cls, True, True, {"type": "BertNormalizer", **flags})
    tokenizer = load(cls, folder, {"do_lower_case": True})
    normalizer = json.loads(tokenizer.backend_tokenizer.to_str())["normalizer"] or {}
    added = {token.content: token for token in tokenizer.added_tokens_decoder.values()}
    traits = {
        "sets_case": normalizer.get("lowercase") is True and normalizer.get("clean_text") is False,
        "strips_before_mask": "<mask>" in added and added["<mask>"].lstrip,
        "normalizes_mask": "<mask>" in added and added["<mask>"].normalized,
        "extras": [name for name in added if name not in NAMES],
        "src_lang": getattr(tokenizer, "src_lang", None),
    }
    return traits | {"offset": offset_of(cls, folder)}


def offset_of(cls: Any, folder: Path) -> int | None:
    """How far the class moves SentencePiece's pieces."""
    write_folder(folder, cls, True, False)
    for path in folder.glob("*.model"):
        pieces = ModelProto.FromString(path.read_bytes()).pieces
        try:
            return int(load(cls, folder, {}, names_roles=False).convert_tokens_to_ids(pieces[20].piece)) - 20
        except Exception:
            return None
    return None


def describe_class(cls: Any, folder: Path, trees: dict[str, Tree]) -> dict[str, Any]:
    taken = defaults_of(cls)
    entry: dict[str, Any] = {
        "files": source_files(cls),
        "roles": {role: taken[f"{role}_token"] for role in ROLES if isinstance(taken.get(f"{role}_token"), str)},
        "defaults": {k: taken[k] for k in ("add_prefix_space", "do_lower_case") if type(taken.get(k)) is bool},
        "pads_left": getattr(cls, "padding_side", "") == "left",
        "gives_types": "token_type_ids" in str(getattr(cls, "model_input_names", "")),
        "is_python": not issubclass(cls, transformers.PreTrainedTokenizerFast),
    }
    for mode in () if entry["is_python"] else ("with_json", "with_sources"):
        recipe = recipe_of(cls, folder, mode == "with_json") or {}
        entry[mode] = {name: hashlib.sha256(json.dumps(tree).encode()).hexdigest()[:6] for name, tree in recipe.items()}
        trees |= {entry[mode][name]: tree for name, tree in recipe.items()}
    entry |= traits_of(cls, folder) if entry.get("with_json") else {}
    return {key: value for key, value in entry.items() if value or key == "files" or type(value) is int}


def class_named(name: str) -> Any:
    """The class of this name, as AutoTokenizer looks it up."""
    for candidate in (f"{name}Fast", name) if MAJOR == 4 else (name,):
        try:
            found = auto.tokenizer_class_from_name(candidate)
        except (ImportError, RuntimeError, KeyError):
            continue
        if inspect.isclass(found):
            return found
    return None


def default_stops() -> dict[str, list[int]]:
    """By model type, the stop ids that its config class has where config.json names none."""
    found = {}
    for kind in sorted(transformers.CONFIG_MAPPING.keys()):
        with suppress(Exception):  # some need arguments, or a package that is not installed
            stated = transformers.CONFIG_MAPPING[kind]().eos_token_id
            found[kind] = [i for i in (stated if isinstance(stated, list | tuple) else [stated]) if type(i) is int]
    return {kind: ids for kind, ids in found.items() if ids}


def describe(folder: Path) -> dict[str, Any]:
    by_type = {
        kind: (names[1] or names[0] if isinstance(names, tuple) else names)
        for kind, names in auto.TOKENIZER_MAPPING_NAMES.items()
    }
    exported = [name for name in dir(transformers) if name.endswith(("Tokenizer", "TokenizerFast", "Backend"))]
    names = sorted({name.removesuffix("Fast") for name in (*exported, *by_type.values()) if name})
    found = {name: cls for name in names if (cls := class_named(name)) and name != "AutoTokenizer"}
    generic = transformers.PreTrainedTokenizerFast
    trees: dict[str, Tree] = {}
    classes = {}
    for cls in dict.fromkeys(found.values()):
        try:
            classes[cls.__name__] = describe_class(cls, folder, trees)
        except (ImportError, TypeError, KeyError):  # it needs a package that is not installed
            classes[cls.__name__] = {"files": [], "is_python": True}
    return {
        "version": transformers.__version__,
        "generic": generic.__name__,
        "methods": [name for name in dir(generic) if name[0] != "_" and inspect.isroutine(getattr(generic, name))],
        "distrusted_types": sorted(getattr(auto, "MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS", ())),
        "default_stops": default_stops(),
        "names": {name: cls.__name__ for name, cls in found.items()},
        "model_types": {kind: name for kind, name in sorted(by_type.items()) if name},
        "classes": classes,
        "trees": trees,
    }


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        Path(sys.argv[1]).write_text(json.dumps(describe(Path(scratch))), encoding="utf-8")
