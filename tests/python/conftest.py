import json
import subprocess
from pathlib import Path

import cutrace
import pytest

REPOSITORY = Path(__file__).parents[2]


def scene(name):
    return REPOSITORY / f"tests/fixtures/scenes/{name}.cutrace"


def command(*words):
    return subprocess.run(["cutrace", *map(str, words)], stdout=subprocess.PIPE, text=True).stdout


def command_json(*words):
    return json.loads(command(*words, "-f", "json"))


@pytest.fixture(autouse=True)
def in_a_directory_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path.parent / "cache"))


@pytest.fixture
def trace():
    """24 steps, each of two kernels with a sleep between them."""
    return cutrace.open(scene("sleeping"))
