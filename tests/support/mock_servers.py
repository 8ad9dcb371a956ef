"""vLLM's and SGLang's calls for tokenizing, as their source defines them, over a real tokenizer of transformers."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from transformers import AutoTokenizer


@contextmanager
def serving(answer):
    """`answer(path, request)` gives a status and a body. The server keeps each call in `calls`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.calls.append((self.path, str(self.headers), content.decode()))
            status, body = answer(self.path, json.loads(content) if content else None)
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def engine(owner, folder, takes_chats=True, has_key=False, is_built_in=False):
    """`owner` is vllm or sglang. Older releases of SGLang tokenize no chats.

    With `is_built_in`, vLLM matches no special token in a text, and SGLang refuses `add_generation_prompt`.
    """
    tokenizer = AutoTokenizer.from_pretrained(folder)

    def answer(path, request):
        if has_key and path.startswith("/v1"):
            return 401, {"error": "Unauthorized"}
        if path == "/v1/models":
            return 200, {"object": "list", "data": [{"id": "org/model", "object": "model", "owned_by": owner}]}
        if path not in ("/tokenize", "/detokenize"):
            return 404, {"detail": "Not Found"}
        if request["model"] not in ("org/model", None):
            return 404, {"error": {"message": "The model does not exist.", "code": 404}}
        if path == "/detokenize":
            skips = owner == "sglang" and request.get("skip_special_tokens", True)
            return 200, {"text" if owner == "sglang" else "prompt": tokenizer.decode(request["tokens"], skips)}
        if "messages" in request and not takes_chats:
            return 400, {"object": "error", "message": "[{'type': 'missing', 'loc': ('body', 'prompt')}]", "code": 400}
        if is_built_in and owner == "sglang" and "add_generation_prompt" in request:
            return 400, {"object": "error", "message": "add_generation_prompt is not supported here", "code": 400}
        text = request.get("prompt")
        if text is None and not tokenizer.chat_template:
            return 400, {"error": {"message": "you must provide a chat template", "code": 400}}
        if text is None:
            options = {
                "add_generation_prompt": request.get("add_generation_prompt", True),
                "tools": request.get("tools"),
            }
            text = tokenizer.apply_chat_template(
                request["messages"], tokenize=False, **options, **request.get("chat_template_kwargs", {})
            )
        ids = tokenizer.encode(
            text,
            add_special_tokens=request.get("add_special_tokens", "prompt" in request),
            split_special_tokens=is_built_in and owner == "vllm" and "prompt" in request,
        )
        return 200, {"count": len(ids), "max_model_len": 4096, "tokens": ids}

    return serving(answer)
