"""The edit to an Ollama Modelfile, which leaves all other lines byte for byte as they were."""

from vocabdb.edits.draft import CannotRepairError, Draft, edit
from vocabdb.loaders.ollama.settings import modelfile_for
from vocabdb.loaders.protocol import RefusalError
from vocabdb_ingest import MODELFILE, Command, modelfile_of


@edit
def add_stop_word(draft: Draft, word: str) -> None:
    """Add `word` to the Modelfile as a `PARAMETER stop`, and make that file if there is none."""
    if MODELFILE not in draft.contents:
        draft.set_text(MODELFILE, modelfile_of([Command("from", f"./{draft.model_files.primary.name}")]))
    try:
        if modelfile_for(draft.model_files) is None:
            raise CannotRepairError("The Modelfile beside it is for another model.")
    except RefusalError as error:
        raise CannotRepairError(f"{error}.") from None
    text = draft.text(MODELFILE)
    ending = "\r\n" if "\r\n" in text else "\n"
    draft.set_text(MODELFILE, f"{text.removesuffix(ending)}{ending}{Command('parameter', word, 'stop')}{ending}")
