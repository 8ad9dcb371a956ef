"""Helpers that run transformers or tokenizers in a subprocess: in the user's Python, or installed into a cache."""

import re
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from packaging.version import InvalidVersion, Version

from vocabdb.disk.scratch import scratch_folder
from vocabdb.errors import LoaderError
from vocabdb.loaders.process import JsonLines
from vocabdb.loaders.protocol import Setup
from vocabdb.process.children import Process
from vocabdb.process.environment import for_uv

_HOST = str(Path(__file__).with_name("host.py"))
_INSTALL_SECONDS = 900


def in_python(python: str, operations: Path, name: str) -> JsonLines:
    """Return a connection to a subprocess in which the user's `python` answers requests with the file `operations`."""
    return JsonLines([python, _HOST, str(operations)], name)


def in_release(text: str, library: str, helpers: Sequence[str], operations: Path, setup: Setup) -> JsonLines | None:
    """Return a connection to a subprocess that runs the file `operations` under the release that `text` names.

    The release is installed if need be, with the `helpers` packages. Return None unless `text` is `LIBRARY==VERSION`
    for this `library`.
    """
    name, is_pinned, version = text.partition("==")
    if not is_pinned or name.strip().lower() != library:
        return None
    try:
        requirement = f"{library}=={Version(version.strip())}"
    except InvalidVersion:
        raise LoaderError(f"--with {text}: that is no version; name one release, in numbers") from None
    packages = _packages(requirement, helpers, setup)
    # Without `site`, nothing of our own environment is seen, torch least of all.
    return JsonLines([sys.executable, "-I", "-S", _HOST, str(operations), str(packages)], requirement)


def cache_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("vocabdb", appauthor=False) / "loaders"


def _packages(requirement: str, helpers: Sequence[str], setup: Setup) -> Path:
    """Return the cache folder that holds `requirement` and its `helpers` packages, installing them if need be.

    The folder appears whole or not at all, so one that exists can be used.
    """
    from filelock import FileLock

    cache = cache_folder()
    folder = cache / f"{requirement.replace('==', '-')}-{sys.implementation.cache_tag}"
    if folder.is_dir():
        return folder
    if setup.offline:
        raise LoaderError(
            f"--with {requirement}: it is not in {cache}, and --offline installs nothing; run it once online"
        )
    setup.notify(f"installing {requirement} into {cache}; delete that folder to clear the cache")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"), scratch_folder(cache) as scratch:
            if not folder.is_dir():
                _install([requirement, *helpers], scratch / "packages", cache)
                (scratch / "packages").rename(folder)
    except OSError as error:
        raise LoaderError(
            f"--with {requirement}: it cannot be installed ({error}); set XDG_CACHE_HOME to a folder with room"
        ) from None
    return folder


def _install(requirements: Sequence[str], target: Path, cache: Path) -> None:
    """Install the pip `requirements` into the folder `target` with uv.

    Only wheels are taken, since a build runs code. uv starts in `cache`, where no project's settings apply.
    """
    import uv

    from vocabdb.loaders.pip_settings import as_uv_variables, has_no_index, pip_settings

    settings = pip_settings()
    command = [uv.find_uv_bin(), "pip", "install", "--quiet", "--only-binary", ":all:", "--no-python-downloads"]
    command += ["--python", sys.executable, "--cache-dir", str(cache / "downloads"), "--target", str(target)]
    if has_no_index(settings):
        command.append("--no-index")
    environment = for_uv() | as_uv_variables(settings)
    with closing(Process([*command, *requirements], environment, logs_answers=True, folder=cache)) as process:
        code = process.exit_code(_INSTALL_SECONDS)
        log = f"it took over {_INSTALL_SECONDS} s" if code is None else process.log() or f"exit code {code}"
    if code != 0:
        words = " ".join(re.sub(r"[×╰├│─▶]|//[^/\s]*@", " ", log).split())[:400]
        raise LoaderError(
            f"--with {requirements[0]}: uv cannot install it ({words}); "
            "check the version, or install it yourself and name that Python"
        )
