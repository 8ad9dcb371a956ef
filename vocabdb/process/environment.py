"""The environment variables that each kind of child process gets. Whatever is not listed here stays behind."""

import os
from collections.abc import Iterable

# Without these, some builds of Python do not start.
_TO_START = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "PYTHONHOME", "SYSTEMROOT")
_OF_THE_SYSTEM = (
    *("PATH", "HOME", "USER", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME"),
    *("APPDATA", "COMSPEC", "LOCALAPPDATA", "PATHEXT", "PROGRAMDATA", "SYSTEMDRIVE", "TEMP", "TMP"),
    *("USERNAME", "USERPROFILE", "WINDIR", "PROCESSOR_ARCHITECTURE"),
)
# These say where an interpreter, its packages and its data lie.
_OF_A_LOADER = (
    *("PYTHONPATH", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION"),
    *("NODE_PATH", "JAVA_HOME", "CLASSPATH", "DOTNET_ROOT", "TIKTOKEN_CACHE_DIR", "CUDA_VISIBLE_DEVICES"),
)
_OFFLINE = {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1", "TOKENIZERS_PARALLELISM": "false"}
_OF_A_WORKER = ("MALLOC_ARENA_MAX", "ARROW_DEFAULT_MEMORY_POOL", "RAYON_NUM_THREADS", "TOKENIZERS_PARALLELISM")
_OF_THE_NETWORK = (
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "SSL_CLIENT_CERT", "NETRC"),
)
_OF_PIP = ("PYTHONPATH", "PYTHONUSERBASE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def _kept(names: Iterable[str]) -> dict[str, str]:
    wanted = {*names}
    return {name: value for name, value in os.environ.items() if name.upper() in wanted}


def for_own_python() -> dict[str, str]:
    """Return the environment of the template sandbox: empty, but for what Python itself may need to start."""
    return _kept(_TO_START)


def for_worker() -> dict[str, str]:
    return _kept((*_TO_START, *_OF_THE_SYSTEM, *_OF_A_WORKER)) | {"OPENBLAS_NUM_THREADS": "1"}


def for_loader() -> dict[str, str]:
    """Return the environment of a program that `--with` names. It holds no key or token, and turns the Hub off."""
    return _kept((*_TO_START, *_OF_THE_SYSTEM, *_OF_A_LOADER)) | _OFFLINE


def for_uv() -> dict[str, str]:
    """Return the environment in which uv installs a release: its own settings, and those of the network."""
    own = (name for name in os.environ if name.startswith("UV_") and not name.startswith("UV_PUBLISH_"))
    return _kept((*_TO_START, *_OF_THE_SYSTEM, *_OF_THE_NETWORK, *own))


def for_pip() -> dict[str, str]:
    """Return the environment in which pip fetches a wheel: its own settings, and those of the network."""
    own = (name for name in os.environ if name.startswith("PIP_"))
    return _kept((*_TO_START, *_OF_THE_SYSTEM, *_OF_THE_NETWORK, *_OF_PIP, *own))
