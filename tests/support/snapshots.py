"""Serving snapshots, forging them, and comparing the databases on both sides."""

import hashlib
import json
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.parquet as pq

from vocabdb.store.manifest import checksum
from vocabdb.store.views import public_views

_OF_THIS_DATABASE = ("runs", "failures")
_OWN_COLUMNS = ("run", "origin")


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def plain_server(folder):
    """Python's own, which knows no Range."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def view_digests(database, names):
    """The count and a hash of the rows that each view has for these models."""
    columns, digests = {}, {}
    for row in database.schema():
        columns.setdefault(row.view, []).append(row.column)
    vocabularies = "SELECT vocab_hash FROM models WHERE model IN (SELECT unnest($names))"
    for view, own in columns.items():
        if view in _OF_THIS_DATABASE or public_views()[view].parameters:
            continue
        conditions = {"model": "SELECT unnest($names)", "base": "SELECT unnest($names)", "vocab_hash": vocabularies}
        key = next((column for column in conditions if column in own), None)
        wanted = f"{key} IN ({conditions[key]})" if key else "len($names) > 0"
        listed = ", ".join(f'"{column}"' for column in own if column not in _OWN_COLUMNS)
        query = f"SELECT count(*), sum(hash({listed})) FROM {view} WHERE {wanted}"
        digests[view] = tuple(database.rows(query, {"names": names})[0].values())
    return digests


def forge_index(folder, change):
    """With a checksum that fits, as a careful stranger would leave it."""
    index = json.loads((folder / "snapshot.json").read_text())
    change(index)
    body = {key: value for key, value in index.items() if key not in ("format_version", "checksum")}
    (folder / "snapshot.json").write_text(json.dumps(index | {"checksum": checksum(body)}))


def forge_table(folder, table, change):
    def replace(index):
        entry = next(entry for entry in index["files"] if entry["path"].startswith(f"data/{table}/"))
        rows = change(pq.read_table(folder / entry["path"]))
        pq.write_table(rows, folder / "forged")
        content = (folder / "forged").read_bytes()
        digest = hashlib.sha256(content).hexdigest()
        entry |= {"path": f"data/{table}/{digest[:16]}.parquet", "sha256": digest}
        entry |= {"size": len(content), "rows": len(rows)}
        (folder / "forged").rename(folder / entry["path"])

    forge_index(folder, replace)
