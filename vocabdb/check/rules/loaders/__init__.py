"""The rules on what a loader makes of the files: a refusal, other ids, another prompt or a warning."""
