"""Helpers that run transformers or tokenizers in a subprocess: in the user's Python, or installed into a cache."""

import configparser
import os
import re
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import platformdirs
from packaging.version import InvalidVersion, Version

from vocabdb.disk.scratch import scratch_folder
from vocabdb.errors import LoaderError
from vocabdb.loaders.process import JsonLines
from vocabdb.loaders.protocol import Setup
from vocabdb.process.children import Process
from vocabdb.process.environment import for_uv

_HOST = str(Path(__file__).with_name("host.py"))
_INSTALL_SECONDS = 900
_INDEXES_OF_UV = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")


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


def pip_settings() -> dict[str, str]:
    """Return the options that `pip install` takes from its configuration files and from `PIP_` variables."""
    parser = configparser.RawConfigParser()
    try:
        parser.read(_configuration_files(), encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        where = getattr(error, "source", "pip's configuration")  # the error itself could quote a password
        raise LoaderError(f"{where} cannot be read, so the package index is unknown; correct it") from None
    given = [pair for section in ("global", "install") if section in parser for pair in parser[section].items()]
    given += [(name.removeprefix("PIP_"), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in given if value}


def _configuration_files() -> list[Path]:
    """Return pip's configuration files, each before those that override it."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    is_windows = sys.platform == "win32"
    folders = [*platformdirs.site_config_dir("pip", appauthor=False, multipath=True).split(os.pathsep)]
    if not is_windows:
        folders.append("/etc")
    if not os.path.exists(named):
        folders.append(os.path.expanduser("~/pip" if is_windows else "~/.pip"))
        if sys.platform == "darwin":
            folders.append(os.path.expanduser("~/.config/pip"))
        folders.append(platformdirs.user_config_dir("pip", appauthor=False, roaming=True))
    files = [Path(folder, "pip.ini" if is_windows else "pip.conf") for folder in (*folders, sys.prefix)]
    return [*files, Path(named)] if named else files


def as_uv_variables(settings: dict[str, str]) -> dict[str, str]:
    """Return the variables that make uv look for packages where pip would. The user's own `UV_` variables win.

    An index's address can hold a password, which other users could read on a command line.
    """
    extra_indexes = _existing(settings.get("extra-index-url", ""))
    variables = {
        "UV_EXTRA_INDEX_URL": " ".join(extra_indexes),
        "UV_INDEX_STRATEGY": "unsafe-best-match" if extra_indexes else "",  # pip looks in every index
        "UV_FIND_LINKS": ",".join(_existing(settings.get("find-links", ""))),
        "UV_INSECURE_HOST": " ".join(settings.get("trusted-host", "").split()),
        "SSL_CERT_FILE": settings.get("cert", ""),
        "SSL_CLIENT_CERT": settings.get("client-cert", ""),
        "ALL_PROXY": settings.get("proxy", ""),
    }
    if not any(name in os.environ for name in _INDEXES_OF_UV):
        variables["UV_DEFAULT_INDEX"] = settings.get("index-url", "")
    own = {name for name in os.environ if name.startswith("UV_")}
    return {name: value for name, value in variables.items() if value and name not in own}


def has_no_index(settings: dict[str, str]) -> bool:
    return settings.get("no-index", "").lower() in ("1", "true", "yes", "on", "y", "t")


def _existing(locations: str) -> list[str]:
    """Split a list of addresses and folders, and leave out the missing folders, which pip skips and uv refuses."""
    kept = []
    for location in locations.split():
        if location.startswith(("http://", "https://")):
            kept.append(location)
            continue
        path = url2pathname(urlsplit(location).path) if location.startswith("file:") else os.path.expanduser(location)
        if os.path.exists(path):
            kept.append(Path(path).absolute().as_uri())
    return kept
