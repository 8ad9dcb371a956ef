"""The loaders for Ollama: what a Modelfile says, one emulated release, or a running server."""

from vocabdb.loaders.ollama.emulated import EmulatedOllama, chat_loader, stops_of
from vocabdb.loaders.ollama.served import installed, serving
from vocabdb.loaders.protocol import Library

LIBRARY = Library("ollama", "ollama==0.24.0", EmulatedOllama, installed, serving, stops_of, chat_loader)
