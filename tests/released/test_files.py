"""Files that version 0.1.0 wrote still load, and answer as they did."""

import pytest
from released.answers import differences, members, plain, recorded
from released.saved import CASES

import fastem

CONTENTS = members("files.tar.xz")
RECORDED = recorded(CONTENTS)


def load_and_save_again(path):
    fastem.load(path).save(path.with_suffix(".again"))
    return fastem.load(path.with_suffix(".again"))


def check(name, load, folder):
    (folder / name).mkdir()
    for member, content in CONTENTS.items():
        if member.startswith(f"{name}/"):
            (folder / member).write_bytes(content)
    found = plain(CASES[name].ask(folder / name, load))
    assert not (lines := list(differences(found, RECORDED[name], CASES[name].tolerance))), lines


@pytest.mark.parametrize("name", CASES)
def test_a_file_answers_as_it_did(name, tmp_path):
    check(name, fastem.load, tmp_path)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("checkpoint")])
def test_saving_it_again_loses_nothing(name, tmp_path):
    check(name, load_and_save_again, tmp_path)


def test_no_case_has_been_dropped():
    assert set(CASES) == set(RECORDED)


@pytest.mark.parametrize(
    "found", [{}, {"a": [1.0]}, {"a": [1.0, 2.00001]}, {"a": [1.0, float("nan")]}, {"a": None}]
)
def test_a_difference_is_noticed(found):
    assert list(differences(found, {"a": [1.0, 2.0]}))
