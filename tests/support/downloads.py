"""Fetching a Hub model's files for a reference library."""

from pathlib import Path

from huggingface_hub import hf_hub_download, list_repo_files
from huggingface_hub.utils import filter_repo_objects


def download(repo, local_dir=None, **patterns):
    """As `snapshot_download`, which lists files by commit. Some mirrors list them only by branch."""
    names = list(filter_repo_objects(list_repo_files(repo), **patterns))
    paths = [Path(hf_hub_download(repo, name, local_dir=local_dir)) for name in names]
    return paths[0].parents[names[0].count("/")]
