"""From a given start, plain EM takes the steps that version 0.1.0 took."""

import pytest
from released.answers import differences, members, plain, recorded
from released.steps import CASES

RECORDED = recorded(members("steps.tar.xz"))


@pytest.mark.parametrize("name", CASES)
def test_the_steps_are_the_same(name):
    assert not (lines := list(differences(plain(CASES[name]()), RECORDED[name]))), lines


def test_no_case_has_been_dropped():
    assert set(CASES) == set(RECORDED)
