"""A renderer of Jinja chat templates that gives the same text as transformers. It runs in the sandbox process.

Jinja2 compiles a template, with calls added that trace it. Its immutable sandbox is narrowed to plain data.
"""
