"""An emulation of transformers' AutoTokenizer, based on the recorded behaviour of each release's tokenizer classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from packaging.version import Version

from vocabdb.chat.rendering import FIXED_DAY, Chat, Rendering
from vocabdb.chat.templates import Stops
from vocabdb.loaders.emulation import Emulated, render_chats
from vocabdb.loaders.protocol import Outcome, RefusalError, Refused, Unknown, UnknownError, unmeasured
from vocabdb.loaders.transformers.base import Options, Transformers, is_for_transformers, stops_of
from vocabdb.loaders.transformers.emulated.loading import Attempt
from vocabdb.loaders.transformers.emulated.refusals import READS_EXTRA_TOKENS
from vocabdb_data.classes import MAJORS, measured, release
from vocabdb_ingest import Model, SideFiles


class EmulatedTransformers(Transformers):
    name = "transformers"

    def __init__(self, version: Version) -> None:
        self._measured = next((each for each in measured(version.major) if Version(each) == version), None)
        self.version = Version(self._measured) if self._measured else version

    def load_with(self, model: Model, change: Options) -> Outcome:
        if self._measured is None:
            ranges = "most of " + " and ".join(f"{measured(major)[-1]} to {measured(major)[0]}" for major in MAJORS)
            return unmeasured(self, ranges, self.requirement)
        files = model.model_files
        if not is_for_transformers(files):
            return Unknown(self, f"AutoTokenizer would not load {files.primary.name if files.tokenizer else 'it'}")
        sides = SideFiles(files.files)
        options = sides.tokenizer_config | change
        if self.version < READS_EXTRA_TOKENS:
            options.pop("extra_special_tokens", None)
        attempt = Attempt(files, sides.with_options(options), release(self._measured))
        try:
            tokenizer = attempt.run()
        except RefusalError as refusal:
            return Refused(self, refusal.cause)
        except UnknownError as error:
            return Unknown(self, f"{error}; `--with {self.requirement}` runs the real one")
        return InAutoTokenizer(self, model, tokenizer, attempt.class_name)


@dataclass(frozen=True, eq=False)
class InAutoTokenizer(Emulated):
    """A model as vocabdb predicts that one release of transformers would load it with AutoTokenizer."""

    loader: Transformers

    def render(self, chats: Sequence[Chat], now: datetime = FIXED_DAY) -> list[Rendering]:
        return render_chats(self.model.model_files, chats, now, self.loader.version)

    def stops(self) -> list[Stops]:
        return stops_of(self.model)


# The releases that are judged when the user names none.
PINNED = tuple(EmulatedTransformers(Version(measured(major)[0])) for major in MAJORS)
