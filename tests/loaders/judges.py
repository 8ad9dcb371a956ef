"""The real loaders, run by code that shares nothing with the product's."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.engines.texts import sample_texts
from tests.loaders.ollama_judge import free_port, wait_for
from vocabdb_data.llama_cpp import llama_cpp

# A finding of these rules says why a release does not load a model.
_REFUSALS = ("does-not-load", "needs-newer-library", "stub-file", "broken-merge", "missing-unk")


class Transformers:
    """One process for all questions, since importing takes far longer than answering."""

    def __init__(self, python, packages=""):
        self.python = python
        command = [python, "-P", *(["-S"] if packages else []), str(Path(__file__).with_name("judge_program.py"))]
        environment = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": str(packages)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(command, text=True, env=environment, **pipes)
        self.version = self._process.stdout.readline().strip()
        self.library, self.major = f"transformers=={self.version}", int(self.version[0])

    @classmethod
    def installed_in(cls, packages):
        return cls(sys.executable, packages)

    def ask(self, **request):
        print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def ids(self, folder, text):
        return self.ask(folder=folder, texts=[text])["ids"][0]

    def close(self):
        self._process.communicate()


OBSERVED = ("ids", "bos-eos", "pair", "special-ids", "padding", "decode", "chat")


def observed_pair(first, second, texts):
    """What two (judge, folder) pairs observe of the same texts, ids and added tokens."""
    one = first[0].ask(folder=first[1], texts=texts, aspects=True)
    shared = {key: one.get(key) for key in ("decoded", "names")}
    return one, second[0].ask(folder=second[1], texts=texts, aspects=True, **shared)


class LlamaCpp:
    def __init__(self, program):
        self.program = program
        self.library = f"llama.cpp==b{llama_cpp().tested_build}"

    def run(self, file, text, *options):
        command = [self.program, "-m", file, "--ids", "--stdin", "--no-escape", *options]
        return subprocess.run(command, input=text.encode(), capture_output=True)

    def ids(self, file, text, special=False):
        """None if it refuses the file."""
        done = self.run(file, text, *["--no-bos"] * (not special))
        return None if done.returncode else json.loads(done.stdout)


@contextmanager
def llama_server(llama, model, *options):
    """The URL of a llama-server on this GGUF, or None if it exits at start."""
    port = free_port()
    command = [Path(llama.program).with_name("llama-server"), "-m", model, "--offline", "--no-webui", "-c", "512"]
    command += ["--host", "127.0.0.1", "--port", str(port), *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield f"http://127.0.0.1:{port}" if wait_for(f"http://127.0.0.1:{port}/health", process) else None
        finally:
            process.kill()


def hard_texts(db, folder):
    names = db.tokens(folder, kinds=["special", "added", "unknown"])["token"].to_pylist()
    names = [name for name in names if "reserved" not in name]
    return ["a", *sample_texts([*names[:4], *names[-3:]])]


def faults_of_verdict(db, folder, judge, record=lambda *_: None, target=None):
    """What is silent or false in `check --for` this release, and in `encode`. `target` is the folder, stored.

    `record` gets the release, and whether the verdict is right, declined or wrong.
    """
    findings = db.check(target or folder, libraries=[judge.library], ignore=["unreachable-token"])
    faults = _faults(db, folder, judge, target or folder, findings)
    is_declined = any("does-not-load" in found.evidence.get("rules", ()) for found in findings)
    record(judge.library, "wrong" if faults else "declined" if is_declined else "right")
    return faults


def _faults(db, folder, judge, target, findings):
    if crashes := [found.message for found in findings if found.evidence.get("crashed")]:
        return crashes
    is_unknown = any("does-not-load" in found.evidence.get("rules", ()) for found in findings)
    unchecked = [found for found in findings if found.rule == "not-checked"]
    blaming = [found for found in findings if judge.library in found.evidence.get("releases", ())]
    has_vocabulary = not any("no vocabulary" in found.evidence.get("reason", "") for found in findings)
    texts = hard_texts(db, target) if has_vocabulary else ["a"]
    real = judge.ask(folder=folder, texts=[*texts, *(found.evidence.get("text", "") for found in blaming)])
    refusals = [f for f in findings if f.rule in _REFUSALS and (f.severity == "error" or f in blaming)]
    if "refusal" in real:
        return [] if refusals or is_unknown else [f"silent on {real['refusal']}"]
    if any(found.evidence.get("is_silent") for found in refusals):
        return [] if real["size"] < len(db.token_bytes(target)) / 2 else [f"false: {refusals[0].message}"]
    # The one has other ids on each call, and the other has its consequences left out.
    is_beyond_ids = any(found.rule in ("saved-dropout", "spelling-contradicts-pipeline") for found in findings)
    if refusals or is_unknown or is_beyond_ids or not has_vocabulary:
        return [f"false: {found.message}" for found in refusals if found in blaming]
    return [
        *_faults_of_ids(db, target, judge, texts, real, blaming or unchecked),
        *_faults_of_examples(blaming, real, len(texts)),
    ]


def _faults_of_ids(db, target, judge, texts, real, blaming):
    expected = [
        *((text, False, ids) for text, ids in zip(texts, real["ids"], strict=False)),
        ("a", True, real["wrapped"]),
    ]
    for text, special, ids in sorted(expected, key=lambda case: len(case[0])):
        if (ours := db.encode(target, text, special, library=judge.library)) != ids:
            return [f"encode --for gives {ours[:20]} for {text[:60]!r}, and the loader {ids[:20]}"]
        if not blaming and db.encode(target, text, special) != ids:
            return [f"silent on other ids for {text!r}"]
    return []


def _faults_of_examples(blaming, real, first):
    for found, ids in zip(blaming, real["ids"][first:], strict=True):
        evidence = found.evidence
        if "text" in evidence and not evidence["file_ids"] != ids == evidence["loader_ids"]:
            yield f"false, as the loader gives {ids}: {found.message}"
        before, after = evidence.get("loader_wrapping", ((), ()))
        if "loader_wrapping" in evidence and [*before, *real["ids"][0], *after] != real["wrapped"]:
            yield f"false, as the loader gives {real['wrapped']}: {found.message}"
