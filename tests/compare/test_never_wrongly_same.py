"""Where tokenizers gives a changed tokenizer.json another result, `diff` has a witness, and each witness is true."""

import copy
import json
import random

import pytest
import tokenizers

from tests.support import families
from tests.support.builders import example_json, with_added, write
from tests.support.sampling import sampled
from vocabdb_data.probes import everyday

REAL = ("roberta-base", "t5-small", "deberta-v3-onnx", "modernbert", "olmo-fixture-new", "ft-llama-01")
RARE = "§¤¬µ¶Þßŋǂʃξжאعअกᄀ─あ中\x07\u200b\ufb01"


def ordinary(document, rng):
    vocab = document["model"]["vocab"]
    added = {token["content"] for token in document["added_tokens"]}
    names = [name for name in (vocab if isinstance(vocab, dict) else [row[0] for row in vocab]) if name not in added]
    return rng.choice(names)


def after(document, section, key, stage):
    stages = [each for each in (document.get(section), stage) if each]
    document[section] = {"type": "Sequence", key: stages}


def replace_a_character(document, rng):
    character = rng.choice(RARE)
    stage = {"type": "Replace", "pattern": {"String": character}, "content": "x"}
    old = document.get("normalizer")
    document["normalizer"] = {"type": "Sequence", "normalizers": [stage, *filter(None, [old])]}
    return [character]


def normalize_further(document, rng):
    after(document, "normalizer", "normalizers", {"type": rng.choice(["NFC", "NFD", "NFKC", "Lowercase", "Nmt"])})
    return ["É", "e\u0301", *RARE]


def split_further(document, rng):
    pattern, text = rng.choice([("\\d{5}", "a 1234567"), ("\\n\\n(?=1)", "\n\n\n1"), ("ing", "reading"), ("'", "it's")])
    stage = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    old = document.get("pre_tokenizer")
    document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [stage, *filter(None, [old])]}
    return [text]


def drop_a_merge(document, rng):
    if not (merges := document["model"].get("merges")):
        return None
    merge = merges.pop(rng.randrange(len(merges)))
    return ["".join(merge).replace(" ", "").replace("Ġ", " ").replace("▁", " ")]


def swap_two_ids(document, rng):
    vocab, a, b = document["model"]["vocab"], ordinary(document, rng), ordinary(document, rng)
    if isinstance(vocab, dict):
        vocab[a], vocab[b] = vocab[b], vocab[a]
    else:
        i, j = ([row[0] for row in vocab].index(name) for name in (a, b))
        vocab[i], vocab[j] = vocab[j], vocab[i]
    return [name.replace("Ġ", " ").replace("▁", " ").replace("##", "a") for name in (a, b)]


def lower_a_score(document, rng):
    if document["model"].get("type", "Unigram") != "Unigram" or isinstance(document["model"]["vocab"], dict):
        return None
    row = rng.choice(document["model"]["vocab"][200:-200])
    row[1] = -99.0
    return [row[0].replace("▁", " ")]


def flip_a_flag(document, rng):
    if not document["added_tokens"]:
        return None
    token, flag = rng.choice(document["added_tokens"]), rng.choice(["lstrip", "rstrip", "single_word", "special"])
    token[flag] = not token[flag]
    return [f"a {token['content']} b", f"a{token['content']}b"]


def add_a_token(document, rng):
    name = rng.choice(["<new>", "zzyzx", "§§"])
    vocab = document["model"]["vocab"]
    names = vocab if isinstance(vocab, dict) else [row[0] for row in vocab]
    document["added_tokens"] = with_added(document | {"model": {"vocab": names}}, name)["added_tokens"]
    return [name]


def retype_the_pair(document, rng):
    pair = [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": rng.choice([0, 2])}}]
    if (document.get("post_processor") or {}).get("type") == "TemplateProcessing":
        next(step for step in document["post_processor"]["pair"][::-1] if "Sequence" in step)["Sequence"]["type_id"] = 3
    elif not document.get("post_processor"):
        document["post_processor"] = {
            "type": "TemplateProcessing",
            "single": pair[:1],
            "pair": pair,
            "special_tokens": {},
        }
    return []


def decode_otherwise(document, rng):
    character = rng.choice("~^`|")
    after(document, "decoder", "decoders", {"type": "Replace", "pattern": {"String": character}, "content": "x"})
    return [f"a{character}b"]


MUTATIONS = (replace_a_character, normalize_further, split_further, drop_a_merge, swap_two_ids, lower_a_score)
MUTATIONS += (flip_a_flag, add_a_token, retype_the_pair, decode_otherwise)


def results(document, texts, decoded):
    library = tokenizers.Tokenizer.from_str(json.dumps(document))
    pair = library.encode("a cat", "it is")
    ids = [each.ids for each in library.encode_batch(texts, add_special_tokens=False)]
    decoded = decoded or ids
    return ids, (pair.ids, pair.type_ids), [library.decode_batch(decoded, skips) for skips in (False, True)]


def require_true_verdict(db, folder, document, mutate, seed):
    changed = copy.deepcopy(document)
    if (telling := mutate(changed, random.Random(seed))) is None:
        return
    a, b = (
        write(folder / f"{name}{seed}", {"tokenizer.json": each}) for name, each in (("a", document), ("b", changed))
    )
    diff = db.diff(a / "tokenizer.json", b / "tokenizer.json")
    shown = [each.name for each in diff.behaviour]
    texts = [*shown, *telling, *everyday()]
    before = results(document, texts, None)
    now = results(changed, texts, before[0])
    if before != now:
        assert (diff.behaviour_verdict, bool(shown or diff.witnesses)) == ("differs", True), (mutate.__name__, telling)
    differing = [one != other for one, other in zip(before[0], now[0], strict=True)]
    assert all(differing[: len(shown)])
    assert diff.affected == pytest.approx(sum(differing[-len(everyday()) :]) / len(everyday()), abs=1e-4)


@pytest.mark.parametrize("mutate", MUTATIONS)
def test_a_changed_example_is_never_the_same(db, tmp_path, mutate):
    for seed, name in enumerate(["byte-level", "base"]):
        require_true_verdict(db, tmp_path, example_json(name), mutate, seed)


@pytest.mark.parametrize(("name", "mutate"), sampled([(name, each) for name in REAL for each in MUTATIONS], 10))
def test_a_changed_real_tokenizer_is_never_the_same(corpus, db, tmp_path, name, mutate):
    (file,) = corpus.parent.glob(f"*/{name}/tokenizer.json")
    require_true_verdict(db, tmp_path, json.loads(file.read_bytes()), mutate, len(name))


def test_added_tokens_whose_ids_are_swapped_differ(db, tmp_path):
    orders = {"a": ("<one>", "<two>"), "b": ("<two>", "<one>")}
    a, b = (write(tmp_path / n, {"tokenizer.json": with_added(example_json(), *each)}) for n, each in orders.items())
    assert {"ids", "special-ids"} <= {*db.diff(a, b).changes}


def test_a_lost_stop_id_differs(corpus, db):
    folder = corpus.parent / "field-cases/diff-loses-stop"
    diff = db.diff(folder / "healthy", folder / "faulty")
    assert (diff.behaviour_verdict, "stops" in diff.changes) == ("differs", True)


@pytest.mark.parametrize(
    ("file", "change", "aspect"),
    [
        ("generation_config.json", {"eos_token_id": [900, 902, 198]}, "stops"),
        ("tokenizer_config.json", {"model_max_length": 128}, "padding"),
        ("tokenizer_config.json", {"padding_side": "left"}, "padding"),
    ],
)
def test_a_setting_that_changes_behaviour_differs(db, tmp_path, file, change, aspect):
    files = families.chat()
    a, b = write(tmp_path / "a", files), write(tmp_path / "b", files | {file: files[file] | change})
    assert db.diff(a, b).changes == [aspect]


def test_a_file_that_tokenizers_has_saved_again_is_the_same(corpus, db, tmp_path):
    source = corpus / "t5-small/tokenizer.json"
    tokenizers.Tokenizer.from_file(str(source)).save(str(tmp_path / "tokenizer.json"))
    assert db.diff(source, tmp_path / "tokenizer.json").behaviour_verdict == "same"
