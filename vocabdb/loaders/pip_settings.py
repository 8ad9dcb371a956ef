"""The user's pip settings for the package index, translated for uv, which does not read them itself."""

import configparser
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import platformdirs

from vocabdb.errors import LoaderError

_INDEXES_OF_UV = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")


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
