"""Size limits on untrusted input files, such as bytes, tokens and nesting. Each is well above any real model."""

from dataclasses import dataclass

from vocabdb_ingest.errors import InputError

OVER_LIMIT = "over-limit"


@dataclass(frozen=True)
class Limit:
    subject: str
    maximum: int

    def enforce(self, value: int) -> None:
        if value > self.maximum:
            raise self.refusal(f"{value:,}")

    def refusal(self, found: str) -> InputError:
        return InputError(
            OVER_LIMIT,
            f"{self.subject} is {found}, past the limit of {self.maximum:,}; check that this is the file you meant",
        )


FILE_BYTES = Limit("the size in bytes of a vocabulary file", 256 << 20)
SIDE_FILE_BYTES = Limit("the size in bytes of a config or template file", 64 << 20)
HEADER_BYTES = Limit("the size in bytes of a GGUF or checkpoint header", 128 << 20)
TOKEN_COUNT = Limit("the number of tokens", 5_000_000)
HIGHEST_ID = Limit("the highest token id", 20_000_000)
TOKEN_BYTES = Limit("the length in bytes of a token", 65_536)
NESTING = Limit("the depth of nesting", 64)
EMBEDDING_WIDTH = Limit("the width of an embedding", 65_536)

IMPLIED_TOKENS = Limit("the number of tokens that the file reserves without listing them", 100_000)
GROWTH = Limit("the number of characters into which the normalizer or the decoder expands one", 1000)
UNPACKING = Limit("the factor by which a checkpoint's pickle grows when it is unpacked", 100)

ARCHIVE_BYTES = Limit("the size in bytes of an archive once it is unpacked", 1 << 30)
ARCHIVE_MEMBERS = Limit("the number of members of an archive", 50_000)
ARCHIVE_LIST_BYTES = Limit("the size in bytes of an archive's list of members", 16 << 20)

ALL = (
    *(FILE_BYTES, SIDE_FILE_BYTES, HEADER_BYTES, TOKEN_COUNT, HIGHEST_ID, TOKEN_BYTES, NESTING, EMBEDDING_WIDTH),
    *(IMPLIED_TOKENS, GROWTH, UNPACKING, ARCHIVE_BYTES, ARCHIVE_MEMBERS, ARCHIVE_LIST_BYTES),
)
