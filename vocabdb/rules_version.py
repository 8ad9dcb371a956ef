"""The version number of `check`'s rules, in a module of its own so that SQL views can use it without loading them."""

# Raise this when a rule's findings change, so that `vocabdb recheck` knows which stored ones are stale.
RULES_VERSION = 4
