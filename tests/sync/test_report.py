"""The morning report."""

import json

from tests.support.builders import example_files, example_json, with_added, word_level


def words(count, start=0):
    return {"tokenizer.json": word_level([f"w{n}" for n in range(start, start + count)])}


def test_new_models_are_told_as_vocabularies_extensions_and_copies(hub, hub_db):
    hub.push("org/base", {"tokenizer.json": example_json()})
    hub.push("org/words", words(300))
    hub_db.sync()
    hub.push("org/chat", {"tokenizer.json": with_added(example_json(), "<user>", "<bot>")}, downloads=9)
    hub.push("fan/chat", {"tokenizer.json": with_added(example_json(), "<user>", "<bot>")})
    for name in ("a", "b"):
        hub.push(f"fan/{name}", {"tokenizer.json": example_json()})
    hub.push("org/longer", words(320))
    hub.push("org/other", words(300, 100))
    report = hub_db.report(hub_db.sync().run)
    assert {row["model"]: (row["kind"], row["base"]) for row in report.new_models} == {
        "org/chat": ("extension", "org/base"),
        "fan/chat": ("copy", "org/chat"),
        "fan/a": ("copy", "org/base"),
        "fan/b": ("copy", "org/base"),
        "org/longer": ("extension", "org/words"),
        "org/other": ("vocabulary", "org/longer"),
    }
    assert [(row["added"], row["tokens"][:2]) for row in report.extensions] == [
        *((2, ["<user>", "<bot>"]), (20, ["w300", "w301"]))
    ]
    assert [(row["base"], row["copies"]) for row in report.copies] == [("org/base", 2), ("org/chat", 1)]
    assert abs(report.new_families[0]["overlap"] - 220 / 400) < 0.15


def test_a_change_shows_its_old_and_new_value(hub, hub_db):
    files = example_files("base")
    hub.push("org/m", files)
    hub_db.sync()
    hub.push("org/m", {"tokenizer_config.json": json.loads(files["tokenizer_config.json"]) | {"eos_token": "<unk>"}})
    report = hub_db.report(hub_db.sync().run)
    (row,) = report.changed_tokenizers
    assert row["verdict"] == "changed" and row["change"].startswith("eos: '</s>' (2) → '<unk>' (0)")


def test_a_quiet_night_says_what_is_still_broken(hub, hub_db):
    hub.push("org/m", words(3))
    hub_db.sync()
    assert hub_db.report(hub_db.sync().run).parts == []
    hub.push("org/m", {"tokenizer.json": '{"model": '})
    assert "with 1 failure" in hub_db.report(hub_db.sync().run).title
    report = hub_db.report(hub_db.sync().run)
    assert ("sync worked," in report.title, [part.heading for part in report.parts]) == (True, ["Still broken (1)"])
    assert "1 repo is still broken" in report.headline and "0 failed" not in report.headline


def test_a_long_night_is_cut_and_its_query_gives_the_rest(hub, hub_db):
    for number in range(32):
        hub.push(f"org/m{number}", words(3, 10 * number))
    report = hub_db.report(hub_db.sync().run)
    assert len(report.to_markdown().splitlines()) < 60 and report.parts[0].more
    assert len(hub_db.rows(report.query_for("New models"))) == 32
    assert all(hub_db.sql(report.query_for(heading)).column_names for heading in report.tables)
