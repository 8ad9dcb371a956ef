"""What a model does to a text: its normalizer, and the characters that it loses."""

import pytest

from tests.support.builders import column, example_json, write
from tests.tui.driver import values
from tests.tui.test_awkward_text import assert_whole

BERT = {
    "type": "BertNormalizer",
    "clean_text": True,
    "handle_chinese_chars": True,
    "strip_accents": None,
    "lowercase": True,
}
STRIP = {"type": "Strip", "strip_left": True, "strip_right": True}
SQUEEZE = {"type": "Replace", "pattern": {"Regex": " +"}, "content": " "}


def with_normalizer(folder, *stages):
    normalizer = {"type": "Sequence", "normalizers": stages}
    return write(folder, {"tokenizer.json": example_json() | {"normalizer": normalizer}})


def fired(found):
    return [(step.type, rule.source, rule.target) for step in found.steps for rule in step.rules]


@pytest.mark.parametrize(
    ("stages", "text", "normalized", "rules"),
    [
        ([BERT], "É東É", "e 東 e", [("BertNormalizer", "É", "e"), ("BertNormalizer", "東", " 東 ")]),
        (
            [{"type": "NFC"}],
            "ae\u0301\u1112\u1161\u11ab",
            "aé한",
            [("NFC", "e\u0301", "é"), ("NFC", "\u1112\u1161\u11ab", "한")],
        ),
        (
            [{"type": "NFKC"}, {"type": "Lowercase"}],
            "™",
            "tm",
            [("NFKC", "™", "TM"), ("Lowercase", "T", "t"), ("Lowercase", "M", "m")],
        ),
        ([STRIP, SQUEEZE], "a  b ", "a b", [("Strip", r"\s+\z", ""), ("Replace", " +", " ")]),
        ([STRIP, SQUEEZE], "a b", "a b", []),
    ],
)
def test_the_rules_that_fired_are_named(db, tmp_path, stages, text, normalized, rules):
    found = db.normalization(with_normalizer(tmp_path / "model", *stages), text)
    assert (found.normalized, fired(found)) == (normalized, rules)


def test_a_map_of_sentencepiece_fires_as_that_library_runs_it(corpus, db):
    """It takes the longest rule that fits, where tokenizers would drop the accent after the ligature."""
    found = db.normalization(corpus.parent / "wild" / "mbart-trimmed", "ﬁ\u0301ｶﾞ")
    assert found.normalized == "▁fi\u0301ガ"
    assert fired(found) == [("Precompiled", "ﬁ", "fi"), ("Precompiled", "ｶﾞ", "ガ"), ("Prepend", r"\A", "▁")]


async def test_a_typed_text_is_shown_before_and_after(explore, db, tmp_path):
    db.ingest(with_normalizer(tmp_path / "model", {"type": "NFC"}, {"type": "Lowercase"}))
    async with explore(db) as user:
        await user.press("enter", "4")
        assert "(U+0065 U+0301)→'é'(U+00E9)" in user.text
        await user.press("e")
        await user.paste("[B]1\x1bU+D800 U+00C9")
        assert r"before '[B]1\x1bU+D800 É' after '[b]1\x1bu+d800 é' Lowercase 'B'→'b'" in user.text
        assert_whole(user)
        await user.press("ctrl+u", "1", "escape")
        assert "after '1' No rule fired." in user.text and user.pane.table.has_focus


async def test_lost_characters_are_listed_and_lead_to_the_playground(explore, demo_db):
    model = "example/dropped-bytes"
    lost = column(demo_db, "SELECT character FROM missing_characters WHERE model = ? ORDER BY 1", [model])
    async with explore(demo_db) as user:
        await user.open(model, "3")
        assert sorted(values(user.pane.lost, "character")) == lost and f"{len(lost)} lost characters: " in user.text
        await user.press("tab")
        first = user.pane.lost.current["character"]
        assert first.isprintable() and f"U+{ord(first):04X}" in user.pane.detail.shown.plain
        await user.press("enter")
        assert not user.screen.panels[model].encoding.round_trip
        await user.press("escape", "escape", "escape", "escape")
        await user.open("example/base", "3")
        assert "Lost characters: none" in user.text and "✗" not in user.text


async def test_a_byte_whose_effect_is_unknown_is_no_fault(explore, db, tmp_path):
    db.ingest(write(tmp_path / "model", {"vocab.json": {"a": 0, "b": 1, "Ġa": 2}}))
    async with explore(db) as user:
        await user.press("enter", "3")
        assert "241 effect unknown" in user.text and "Lost characters: not known" in user.text and "✗" not in user.text
        await user.press("4")
        assert "its own code may do more" in user.pane.summary.shown.plain
        assert len(user.notices) == len(set(user.notices))
