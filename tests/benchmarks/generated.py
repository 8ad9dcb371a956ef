"""Large stores, written through the real writer with its usual tiers of compaction.

Every vocabulary has 15,000 tokens that all share. The rest is common to its family of five, but for 3,000
of its own. Each has ten tokenizers, which differ in their added tokens, and each model has its own config.
"""

import hashlib
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vocabdb.check.findings import Finding
from vocabdb.check.rules import RULE_NAMES
from vocabdb.rules_version import RULES_VERSION
from vocabdb.store.facts import facts_of
from vocabdb.store.reader import Reader
from vocabdb.store.save import Saver
from vocabdb.store.tables import now
from vocabdb.store.writer import open_writer
from vocabdb_ingest.formats.entries import Entries
from vocabdb_ingest.model.pipeline import Pipeline
from vocabdb_ingest.model.records import Details, FileIdentity, ModelFiles, ParsedFile, SpecialTokenSetting
from vocabdb_ingest.model.spelling import Scheme
from vocabdb_ingest.model.tokenizer import LayerToken

SHARED, FAMILY, OWN = 15_000, 42_000, 3000
MODELS_EACH, TOKENIZERS_EACH = 100, 10
_POOL = 1_500_000
_NOTE = Finding("", "duplicate-bytes", "note", "One byte string has several ids.", "Samplers.", "None.", {"ids": [1]})


@cache
def _words():
    chance = np.random.default_rng(0)
    syllables = np.array([a + b for a in "▁bcdfghklmnprstvzжλ" for b in ("a", "e", "i", "o", "u", "é", "er", "in")])
    parts = syllables[chance.integers(len(syllables), size=(2 * _POOL, 4))].tolist()
    words = dict.fromkeys("".join(word[: 3 + i % 2]) for i, word in enumerate(parts))
    return pa.array(list(words)[:_POOL])


def model_name(vocabulary, number):
    return f"user{(vocabulary * 31 + number * 17) % 5000}/model-{vocabulary}-{number}"


def base_tokenizer(vocabulary):
    half = (_POOL - SHARED) // 2
    family = np.random.default_rng(vocabulary // 5).choice(half, FAMILY, replace=False) + SHARED
    own = np.random.default_rng(10**6 + vocabulary).choice(half, OWN, replace=False) + SHARED + half
    entries = Entries(_words().take(np.concatenate([np.arange(SHARED), family, own])), Scheme(space="▁"))
    return entries.finish("tokenizer.json", Pipeline.of(model={"type": "WordLevel", "unk_token": "<t0>"}))


class _FreshSaver(Saver):
    """Everything that is generated is new, so the store need not be asked."""

    def _is_new(self, table, column, key, condition="true"):
        is_new = (table, key, "") not in self._present
        self._present.add((table, key, ""))
        return is_new


def _variants(vocabulary):
    base = base_tokenizer(vocabulary)
    base = replace(base, settings=type(base.settings)(native={"sequences": [], "merges_as_pairs": False}))
    names = ["<t0>", "<t1>", "<think>" if vocabulary % 10 == 0 else "<t2>", _words()[7].as_py()]
    for variant in range(TOKENIZERS_EACH):
        own = [*names, *(f"<v{vocabulary}.{variant}.{i}>" for i in range(variant))]
        layer = (
            LayerToken(base.size + i, name, base.scheme.matched_bytes(name), "added", in_model=False, declared_in="x")
            for i, name in enumerate(own)
        )
        yield replace(base, layer=tuple(layer))


def _add_model(writer, saver, name, tokenizer, facts):
    digest = hashlib.sha256(name.encode()).hexdigest()
    config, downloads = FileIdentity(digest, 700, digest, digest[:40]), int(digest[:3], 16)
    saver.parsed_file(ParsedFile("config", details=Details(text=f'{{"name": "{name}"}}'), identity=config))
    files = (
        ParsedFile(
            "tokenizer.json",
            tokenizer,
            name="tokenizer.json",
            identity=FileIdentity(tokenizer.key, 2_000_000),
            is_primary=True,
        ),
        ParsedFile("config", name="config.json", identity=config),
    )
    model_files = ModelFiles(
        digest[:24], files, tokenizer, claims=(SpecialTokenSetting("eos", "<t1>", 60_001, "config.json"),)
    )
    facts = facts | {"bundle_hash": model_files.key}
    saver.model_files(model_files, facts, name, f"hub:{name}")
    saver.check(facts, [_NOTE], RULE_NAMES, RULES_VERSION, False)
    row = {
        "model": name,
        "revision": digest[:40],
        "is_latest": True,
        "source": "hub",
        "access": "public",
        "origin": f"hub:{name}",
    }
    writer.add_row(
        "revisions",
        facts | row | {"ingested_at": now(), "inherited": False, "downloads": downloads},
    )
    handling = {
        "lowercases": False,
        "digits": "learned",
        "duplicate_kinds": [],
        "byte_effects": [],
        "lost_characters": [],
    }
    writer.add_row("handlings", {"bundle_hash": model_files.key} | handling)
    repo = {"repo": name, "downloads": downloads}
    writer.add_row("sightings", repo | {"access": "public", "license": "mit", "seen_at": now()})
    writer.add_row("repos", repo | {"sha": digest[:40], "state": "stored", "attempts": 0, "scopes": ["{}"]})


def generate(root, vocabularies, per_commit=20, models_each=MODELS_EACH, plain_files=None):
    """`plain_files` is a folder that also gets each vocabulary as a Parquet file of its own."""
    with open_writer(Reader(root), "generate", 0, print) as writer:
        saver = _FreshSaver(writer, None)
        for position, vocabulary in enumerate(vocabularies, 1):
            for variant, tokenizer in zip(range(models_each), _variants(vocabulary), strict=False):
                facts = facts_of(ModelFiles("", (), tokenizer), tokenizer)
                for number in range(variant, models_each, TOKENIZERS_EACH):
                    _add_model(writer, saver, model_name(vocabulary, number), tokenizer, facts)
            if plain_files is not None:
                pq.write_table(tokenizer.tokens, plain_files / f"{vocabulary}.parquet", compression="zstd")
            if position % per_commit == 0:
                writer.commit()
                writer.sweep(0)
        writer.commit()
        writer.sweep(0)
