"""Lists the model types whose embedding has exactly the rows that config.json states, by building each without weights.

It needs torch and transformers beside vocabdb, and writes data/vocabdb_data/sized_by_config.txt.
"""

import json
import warnings

import torch
import transformers
from transformers.models.auto import modeling_auto

from vocabdb_data import ROOT
from vocabdb_ingest import MODEL_CONFIG, Details, ParsedFile, SideFiles
from vocabdb_ingest.weights import embedding_name

_TASKS = ("", "_FOR_CAUSAL_LM", "_FOR_MASKED_LM", "_FOR_SEQ_TO_SEQ_CAUSAL_LM", "_FOR_IMAGE_TEXT_TO_TEXT")
_ADDED_ROWS = 3  # so that a size which is only padded or fixed does not pass


def follows_config(model_type: str, class_name: str) -> bool:
    config = transformers.AutoConfig.for_model(model_type)
    config.get_text_config().vocab_size += _ADDED_ROWS
    details = Details(text=json.dumps(config.to_dict(), default=str))
    stated = SideFiles([ParsedFile("config", details=details, name=MODEL_CONFIG)]).configured_rows()
    with torch.device("meta"):
        tensors = getattr(transformers, class_name)(config).state_dict()
    matrices = {name: tensor for name, tensor in tensors.items() if tensor.dim() == 2}
    return matrices[embedding_name(matrices)].shape[0] == stated == config.get_text_config().vocab_size


def main() -> None:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    verdicts: dict[str, bool] = {}
    for task in _TASKS:
        for model_type, class_name in getattr(modeling_auto, f"MODEL{task}_MAPPING_NAMES").items():
            try:
                follows = follows_config(model_type, class_name)
            except Exception:  # it has no text, no default config, or needs another package
                follows = False
            verdicts[model_type] = follows and verdicts.get(model_type, True)
    names = sorted(name for name, follows in verdicts.items() if follows)
    head = f"# Written by scripts/measure_embeddings.py, with transformers {transformers.__version__}.\n"
    (ROOT / "sized_by_config.txt").write_text(head + "\n".join(names) + "\n", encoding="utf-8")
    print(f"{len(names)} of {len(verdicts)} model types")


if __name__ == "__main__":
    main()
