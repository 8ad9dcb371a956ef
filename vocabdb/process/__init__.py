"""Child processes: the pool of workers, the template sandbox and the programs of loaders. It knows no task."""
