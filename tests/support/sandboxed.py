"""Tasks for a sandbox process."""

import os


def environment():
    return dict(os.environ)


def take_memory():
    return len([b"a" * (1 << 20) + bytes([n % 256]) for n in range(3000)])


def take_time():
    while True:
        pass


def read(path):
    try:
        with open(path, "rb") as file:
            return len(file.read())
    except OSError as error:
        return error.strerror
