"""`ingest package:NAME==VERSION` and the demo's wheels, with the real pip on the mock index."""

import json
import os
import re
import shlex
import shutil
import tarfile
import threading
import zipfile

import pytest
import sentencepiece
import tokenizers

import vocabdb
from tests.support.builders import column, example_files, example_json, tuples, with_added, write
from vocabdb.wheels.fetching import Package, cache_folder, fetch, sha256_of
from vocabdb_data import starter_models
from vocabdb_data.faults import FAULTS
from vocabdb_data.landmarks import landmarks
from vocabdb_data.wheels import KnownWheel, WheelModel, known_wheels

FIRST = json.dumps(example_json())
SECOND = json.dumps(with_added(example_json(), "<a>", "<b>"))


@pytest.fixture
def known(index, monkeypatch):
    """The only wheel that the demo knows, with two releases of Llama."""
    path = index.push("maker", "1.0", {"maker/old.json": FIRST, "maker/new.json": SECOND, "maker/config.json": "{"})
    models = (
        WheelModel("first", "First", "2023-09", "maker/old.json", "mit"),
        WheelModel("second", "Second", "2024-05", "maker/new.json", "own"),
    )
    wheels = known_wheels()
    shipped = list(wheels)
    wheels[:] = [KnownWheel("maker", "1.0", path.stat().st_size, sha256_of(path), "Llama", models)]
    yield path
    wheels[:] = shipped


def test_a_wheel_is_fetched_once_without_its_dependencies_and_a_version_is_a_revision(index, hub_db, cli, tmp_path):
    needs = "Requires-Python: <3\nRequires-Dist: other\n"
    index.push("my-maker", "1.1", {"maker/data/tokenizer.json": FIRST}, needs)
    index.push("my-maker", "1.13", {"maker/data/tokenizer.json": SECOND})
    ran = cli("ingest", "package:My_Maker==1.1", online=True)
    assert (ran.code, ran.out) == (0, "1 stored (maker/data), 0 unchanged, 0 failed\n")
    assert "fetching the wheel of my-maker==1.1" in ran.err
    assert cli("ingest", "package:my-maker==1.1").out == "0 stored, 1 unchanged, 0 failed\n"
    assert index.requests == ["/my-maker/", "/my-maker/my_maker-1.1-py3-none-any.whl"]
    hub_db.ingest("package:my-maker==1.13")
    assert tuples(hub_db, "SELECT source, revision, license FROM models") == [("package", "1.13", None)]
    assert hub_db.diff("maker/data@1.1", "maker/data").added == 2


def test_the_index_comes_from_the_configuration_file_of_pip(index, hub_db, tmp_path, monkeypatch):
    index.push("maker", "1+own", {"maker/tokenizer.json": FIRST})
    settings = f"[global]\nindex-url = {index.url}\nextra-index-url = {index.url}/none\n"
    monkeypatch.setenv("PIP_CONFIG_FILE", str(write(tmp_path, {"pip.conf": settings}) / "pip.conf"))
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.chdir(write(tmp_path / "here", {"pip.py": "raise SystemExit(9)"}))
    result = hub_db.ingest("package:maker==1+own")
    assert (result.failures, result.stored) == ([], ["maker"])


def test_a_source_package_is_never_built_and_no_password_is_shown(index, cli, tmp_path, monkeypatch):
    source = write(tmp_path / "maker-1.0", {"setup.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    (index.folder / "maker").mkdir()
    with tarfile.open(index.folder / "maker" / "maker-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    monkeypatch.setenv("PIP_NO_BINARY", "maker")
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", "//me:secret@"))
    ran = cli("ingest", "package:maker==1.0", online=True)
    assert (ran.code, "package:maker==1.0: pip gets no wheel of it" in ran.err) == (2, True)
    assert (index.requests, (tmp_path / "ran").exists(), "secret" in ran.err) == (["/maker/"], False, False)
    assert os.listdir(cache_folder()) == []


@pytest.mark.parametrize(
    "text",
    [
        *("", "maker", "maker>=1", "maker==1.*", "maker===1", "maker[extra]==1", "maker==1; os_name == 'posix'"),
        "maker==1+a.zip",
        *("--pre==1", "maker==1 --pre", "maker==1\n--pre", "../maker==1", "maker==../1", "maker @ file:x==1"),
    ],
)
def test_nothing_but_one_release_reaches_pip(index, hub_db, text):
    [failure] = hub_db.ingest(f"package:{text}").failures
    assert ("write package:NAME==VERSION" in failure.message, cache_folder().exists()) == (True, False)


def test_offline_nothing_is_fetched(known, index, cli, monkeypatch):
    ran = cli("ingest", "package:maker==1.0")
    assert (ran.code, "offline mode is on" in ran.err) == (2, True)
    assert "Only `vocabdb ingest` fetches a package" in cli("show", "package:maker==1.0", online=True).err
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert cli("demo", online=True).out.startswith("7 stored")
    assert (index.requests, cache_folder().exists()) == ([], False)


def test_the_demo_stores_releases_and_fetches_them_once(known, index, hub, hub_db, cli, tmp_path):
    for repo in starter_models():
        hub.push(repo, example_files("base"))
    ran = cli("demo", online=True)
    assert (ran.code, ran.out.startswith("13 stored"), "maker==1.0" in ran.err) == (0, True, True)
    assert "What a Llama release changed\nfirst to second: 2 tokens added, 0 removed, 0 moved\n" in ran.out
    assert "vocabdb diff first second\n" in ran.out and re.search(r"t5-small +95 +0 +0 +0\n", ran.out)
    again = cli("demo", online=True)
    assert (again.out.startswith("0 stored, 13 unchanged"), len(index.requests)) == (True, 2)
    assert ("fetching" in again.err, hub.count("/resolve/")) == (False, 0)
    assert cli("convert", "second", "--to", "gguf", "--into", tmp_path / "made").code == 0


def test_the_demo_refuses_a_wheel_with_another_hash(known, index, hub_db):
    index.push("maker", "1.0", {"maker/old.json": SECOND, "maker/new.json": FIRST})
    cache_folder().mkdir(parents=True)
    shutil.copy(known, Package("maker", "1.0").wheel)
    result = hub_db.demo()
    assert [(each.source, each.reason) for each in result.failures] == [("package:maker==1.0", "wrong-hash")]
    assert (len(result.stored), len(index.requests)) == (7, 2)


def test_with_no_network_the_demo_goes_on_with_the_examples(known, index, hub, cli):
    index.close()
    ran = cli("demo", online=True)
    assert (ran.code, ran.out.startswith("7 stored"), "0 failed" in ran.out) == (0, True, True)
    assert "goes on without maker" in ran.err and "the Hub is out of reach" in ran.err


def test_a_fetch_that_is_stopped_leaves_nothing(known):
    stop = threading.Event()
    stop.set()
    with pytest.raises(vocabdb.VocabdbError):
        fetch(Package("maker", "1.0"), stop=stop)
    assert os.listdir(cache_folder()) == []


def test_a_known_wheel_on_disk_gives_releases_that_are_compared_only_with_each_other(known, hub, hub_db, tmp_path):
    llamas = {each.release: each.repo for each in landmarks()}
    for release in ("Llama 2", "Llama 3"):
        hub.push(llamas[release], example_files("base"))
    hub_db.ingest(write(tmp_path / "first", example_files("no-spaces")), llamas["Llama 2"], llamas["Llama 3"])
    assert hub_db.ingest(known).stored == ["package:first", "second"]
    assert tuples(hub_db, "SELECT release, model, previous, added, license FROM releases") == [
        ("Llama 2", llamas["Llama 2"], None, None, None),
        ("First", "package:first", None, None, "mit"),
        ("Llama 3", llamas["Llama 3"], "Llama 2", 0, None),
        ("Second", "second", "First", 2, "own"),
    ]


def test_publish_treats_them_as_models_from_disk(known, db, tmp_path):
    db.ingest(known, shutil.make_archive(tmp_path / "private", "zip", write(tmp_path / "m", example_files("base"))))
    assert db.publish(tmp_path / "public").models == 0
    assert db.publish(tmp_path / "all", local=True).models == 3
    with vocabdb.connect(tmp_path / "theirs", offline=True) as theirs:
        theirs.pull(tmp_path / "all")
        assert theirs.token_bytes("second") == db.token_bytes("second")
        assert {origin[:9] for origin in column(theirs, "SELECT origin FROM _stored_revisions")} == {"snapshot:"}


def test_the_shipped_list_is_in_order_and_can_stand_in_sql():
    models = [model for wheel in known_wheels() for model in wheel.models]
    assert len({model.name for model in models}) == len(models) == 13
    assert all(re.fullmatch(r"[\w ./-]+", text) for model in models for text in model)
    for wheel in known_wheels():
        assert Package.parse(f"{wheel.package}=={wheel.version}") == Package(wheel.package, wheel.version)
        assert [model.month for model in wheel.models] == sorted(model.month for model in wheel.models)


def assert_fits_one_screen(out):
    summary, *lines = out.splitlines()
    assert len(summary) <= 160 and len(lines) <= 21 and max(map(len, lines)) <= 80
    assert all(rule in out for fault in FAULTS for rule in fault.rules)


def test_the_offline_demo_ends_on_one_screen_whose_commands_run(cli):
    ran = cli("demo")
    assert ran.code == 0 and re.search(r"example/dropped-bytes +0 +0 +160 +147\n", ran.out)
    assert_fits_one_screen(ran.out)
    for command in ran.out.splitlines()[-3:]:
        tried = cli(*shlex.split(command)[1:])
        assert tried.code in (0, 1) and tried.out.count("\n") > 1, command
    assert "0 stored, 7 unchanged" in cli("demo").out


def test_the_real_demo_ends_on_one_screen_and_encodes_rightly(may_install, real_hub, cli, db):
    ran = cli("demo", online=True)
    assert (
        ran.out.startswith("24 stored") and "mistral-v1 to mistral-v2: 768 tokens added, 0 removed, 31,997" in ran.out
    )
    assert_fits_one_screen(ran.out)
    assert column(db, "SELECT model FROM models WHERE source = 'package' AND (errors > 0 OR license IS NULL)") == []
    text = "It's 2024:  naïve 你好 🙂\n\tdone"
    for wheel in known_wheels():
        with zipfile.ZipFile(Package(wheel.package, wheel.version).wheel) as archive:
            contents = {model.name: archive.read(model.member) for model in wheel.models}
        for name, content in contents.items():
            token_ids = db.encode(name, text, False)
            if name.startswith(("mistral", "jurassic")):
                assert token_ids == sentencepiece.SentencePieceProcessor(model_proto=content).encode(text)
            elif name.startswith("claude"):
                assert token_ids == tokenizers.Tokenizer.from_buffer(content).encode(text).ids
            else:
                values = db.token_bytes(name)
                assert b"".join(values[token_id] for token_id in token_ids).decode() == text
