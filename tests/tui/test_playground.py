"""The playground."""

from rich.cells import cell_len

from tests.tui.driver import WIDE
from vocabdb_tui.screens.playground.panel import messages_in


async def test_the_playground_splits_as_one_types(explore, demo_db):
    async with explore(demo_db) as user:
        await user.search("example/base")
        await user.press("p")
        panels = user.screen.panels
        assert list(panels) == ["example/base", "example/byte-level", "example/dropped-bytes"]
        await user.type("is it é?")
        for model, panel in panels.items():
            assert panel.encoding.ids == demo_db.encode(model, "is it é?", add_special_tokens=False)
        assert "≠ decodes as 'is it ?'" in user.text
        assert "│␣it│" in user.text and " 286 " in user.text
        await user.press("ctrl+s", "ctrl+t")
        assert panels["example/base"].encoding.tokens[0] == "<s>" and " 286 " not in user.text
        for name in ("dropped", "no-spaces"):
            await user.press("ctrl+o")
            await user.type(name)
            await user.press("enter")
        assert list(panels) == ["example/base", "example/byte-level", "example/no-spaces"]
        await user.press("escape", "p")
        assert user.screen.editor.text == "is it é?"


async def test_a_model_that_cannot_encode_says_why(explore, varied_db):
    async with explore(varied_db) as user:
        await user.search("ranks")
        await user.press("p")
        assert "ranks cannot be encoded exactly" in user.text
        assert sum(panel.encoding is not None for panel in user.screen.panels.values()) == 2


async def test_cuts_that_all_models_make_stand_in_one_column(explore, demo_db):
    async with explore(demo_db) as user:
        await user.mark("example/base", "example/byte-level")
        await user.press("p")
        await user.type("東京 the zebra")
        rows = [line for line in user.lines if line.startswith(" example/") and "␣the" in line]
        assert len(rows) == 2 and len({cell_len(row[: row.index("␣the")]) for row in rows}) == 1


async def test_a_selected_token_shows_why_in_each_model(explore, corpus_db):
    async with explore(corpus_db, size=WIDE) as user:
        await user.mark("qwen2.5", "t5-small", "mistral-v1")
        await user.press("p")
        await user.type("Unbelievably so")
        assert "┃vably" in user.text
        await user.press("tab", "n")
        qwen, t5, mistral = (words.content.plain for words in user.screen.whys)
        assert qwen.startswith("qwen2.5 'belie' id 31798") and "Unbelievably│␣so" in qwen
        assert qwen.index("#45 U│n│b│el│") < qwen.index("#87878 Un│belie│vably")
        assert "Unigram has no merges" in t5 and "␣Un│bel│iev│ably" in mistral
        await user.press("j", "l")
        assert user.screen.whys[1].content.plain.startswith("t5-small 'lie'")
        await user.press("escape")
        assert user.screen.editor.has_focus and "Unigram" not in user.text


async def test_a_chat_is_what_prompt_gives(explore, corpus_db):
    async with explore(corpus_db) as user:
        await user.mark("qwen2.5", "phi3-mini", "bert-chinese")
        await user.press("p", "ctrl+r")
        await user.paste("system: Be brief\nuser: Hi")
        chat = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
        for model in ("qwen2.5", "phi3-mini"):
            assert user.screen.panels[model].encoding.ids == corpus_db.prompt(model, chat).ids
        assert "<|im_start|>│system" in user.text and "has no chat template" in user.text


async def test_a_rank_file_without_bos_says_why(explore, corpus_db):
    async with explore(corpus_db) as user:
        await user.mark("llama3", "llama2")
        await user.press("p", "ctrl+s")
        assert "No BOS was added" in user.text


def test_text_before_any_role_is_the_users():
    assert messages_in("a\nb\nAssistant: c") == [
        {"role": "user", "content": "a\nb"},
        {"role": "assistant", "content": "c"},
    ]


async def test_a_long_text_is_cut_and_an_empty_one_keeps_the_editor(explore, demo_db):
    async with explore(demo_db) as user:
        await user.search("example/base")
        await user.press("p", "backspace", "tab")
        assert user.screen.editor.has_focus
        await user.paste("so it reads. " * 2000)
        assert "text cut short" in user.text
        assert user.screen.panels["example/base"].cutting.text == user.screen.editor.text[:20_000]
