import os
import shlex
from random import Random

from kernloom.base.shell import command_line, words_of


def test_a_space_is_quoted_as_every_shell_knows():
    assert command_line(["-o", "My Project/gen", "a$b"]) == """-o "My Project/gen" 'a$b'"""


def test_any_words_come_back_from_their_line():
    random = Random(0)
    for _ in range(200):
        words = ["".join(random.choices("a '\"\\$#/", k=random.randrange(5))) for _ in range(3)]
        assert shlex.split(command_line(words)) == words_of(command_line(words)) == words


def test_on_windows_a_backslash_is_part_of_a_path(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "sep", "\\")
        words = words_of(r'-Isrc\inc "-IC:\My Files\inc"')
    assert words == [r"-Isrc\inc", r"-IC:\My Files\inc"]
