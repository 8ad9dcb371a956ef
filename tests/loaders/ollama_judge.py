"""A real Ollama on loopback, with a store of its own. It is asked by code that shares nothing with the product's."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import time

import httpx2


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(url, process):
    """Whether the server comes to answer, before its process ends."""
    while process.poll() is None:
        try:
            if httpx2.get(url, trust_env=False).is_success:
                return True
        except httpx2.TransportError:
            pass
        time.sleep(0.05)
    return False


class Ollama:
    library = "ollama==0.24.0"

    def __init__(self, program, home):
        self.program, self.url, self.store = program, f"http://127.0.0.1:{free_port()}", home / "models"
        own = {"HOME": home, "OLLAMA_HOST": self.url, "OLLAMA_MODELS": self.store, "OLLAMA_NO_CLOUD": 1}
        own |= {"OLLAMA_MAX_LOADED_MODELS": 3}
        self._environment = os.environ | {key: str(value) for key, value in own.items()}
        self._log, self._names = home / "log", (f"model-{n}" for n in itertools.count())
        self._client = httpx2.Client(base_url=self.url, trust_env=False, timeout=120)
        self._start()

    def _start(self):
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                [self.program, "serve"], env=self._environment, stdout=log, stderr=log, start_new_session=True
            )
        assert wait_for(f"{self.url}/api/version", self._process)

    def create(self, folder):
        """The name of the model that the folder's Modelfile makes, or None if that fails."""
        name = next(self._names)
        done = subprocess.run([self.program, "create", name], cwd=folder, env=self._environment, capture_output=True)
        self.last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if not wait_for(f"{self.url}/api/version", self._process):  # some folders crash it, and `create` may exit 0
            self._stop()
            self._start()
            return None
        return None if done.returncode else name

    def post(self, path, **request):
        response = self._client.post(f"/api/{path}", json={"stream": False} | request)
        return response.json() if response.content else {"error": response.status_code}

    def prompt(self, model, messages, **request):
        found = self.post("chat", model=model, messages=messages, _debug_render_only=True, **request)
        return found["_debug_info"].get("rendered_template", "") if "_debug_info" in found else found

    def ids(self, model, text):
        """Without BOS and EOS, or None if the model does not load. The empty stop word keeps the answer out."""
        options = {"num_predict": 2, "stop": [""]}
        return self.post("generate", model=model, prompt=text, template="{{ .Prompt }}", options=options).get("context")

    def answer(self, model, messages=({"role": "user", "content": "a"},)):
        return self.post("chat", model=model, messages=messages, options={"num_predict": 4, "temperature": 0})

    def stops(self, model):
        return self.answer(model)["done_reason"] == "stop"

    def close(self):
        self._client.close()
        self._stop()

    def _stop(self):
        """Ends the runners too, which outlive a server that has crashed."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
