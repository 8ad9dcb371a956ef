"""`python -m vocabdb`."""

from vocabdb.cli import main

main()
