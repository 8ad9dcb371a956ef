"""Run by test_old_releases under another release of tokenizers: paths and texts in, ids or errors out."""

import json
import sys

import tokenizers


def outcome(path, texts):
    try:
        library = tokenizers.Tokenizer.from_file(path)
    except Exception as error:
        return str(error)
    return [library.encode(text).ids for text in texts]


if __name__ == "__main__":
    outcomes = {path: outcome(path, texts) for path, texts in json.load(sys.stdin).items()}
    json.dump({"version": tokenizers.__version__, "outcomes": outcomes}, sys.stdout)
