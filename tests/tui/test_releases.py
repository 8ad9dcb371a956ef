"""The releases of each family."""

from tests.tui.driver import WIDE, values
from vocabdb_data import EXAMPLES
from vocabdb_data.landmarks import landmarks
from vocabdb_tui.messages import Side


async def test_each_step_is_counted_and_leads_to_its_diff(explore, db):
    first, second, third = [each for each in landmarks() if each.family == "Llama"][:3]
    other = next(each for each in landmarks() if each.family == "BERT")
    examples = {third: "byte-level", first: "base", second: "added-words", other: "base"}
    for landmark, example in examples.items():
        db.ingest(EXAMPLES / example, name=landmark.repo)
    async with explore(db, size=WIDE) as user:
        await user.press("R")
        table = user.screen.table
        assert values(table, "release") == [each.release for each in (first, second, third, other)]
        steps = db.rows("FROM releases ORDER BY family DESC, position")
        for name in ("added", "removed", "moved", "relabelled", "changed"):
            assert values(table, name) == [row[name] for row in steps]
        await user.move_to(table, "release", second.release)
        assert f"Tokens since {first.release}: 3 added." in user.text
        await user.press("enter")
        assert (user.screen.a, user.screen.b, user.screen.diff.added) == (Side(first.repo), Side(second.repo), 3)
        await user.press("escape", "k", "space", "j", "j", "d")
        assert (user.screen.a, user.screen.b) == (Side(first.repo), Side(third.repo))
        await user.press("escape", "G", "enter")
        assert user.screen.model == other.repo


async def test_a_database_without_releases_says_how_to_get_them(explore, demo_db):
    async with explore(demo_db) as user:
        await user.press("R", "enter", "o", "space")
        assert "No well-known release is stored. Press a" in user.text
