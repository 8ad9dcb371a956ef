"""Run by test_readers under transformers 4: folders in, and for each the error of a real reader, or null, out."""

import json
import sys
from pathlib import Path
from unittest.mock import MagicMock


def with_slow_class(folder):
    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(folder, use_fast=False)("a b")


def with_converter(folder):
    import conversion

    hparams = conversion.ModelBase.load_hparams(Path(folder), False)
    kind = conversion.get_model_class(conversion.get_model_architecture(hparams, conversion.ModelType.TEXT))
    model = object.__new__(kind)  # its constructor wants weights
    vars(model).update(dir_model=Path(folder), hparams=hparams | hparams.get("text_config", {}), origin_hf_arch=None)
    model.gguf_writer = MagicMock()
    model.set_vocab()


def error_of(read, folder):
    try:
        read(folder)
    except Exception as error:
        return repr(error)
    return None


if __name__ == "__main__":
    reader = {"slow": with_slow_class, "converter": with_converter}[sys.argv[1]]
    print("\n" + json.dumps({folder: error_of(reader, folder) for folder in sys.argv[2:]}))
