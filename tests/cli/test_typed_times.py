"""Times on the command line."""

import argparse

import pytest

from streamnb.cli.run import _start

JANUARY_31 = 1769817600


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("20260131", JANUARY_31),
        ("2026-01-31", JANUARY_31),
        ("202601310601", JANUARY_31 + 21660),
        ("20260131060102", JANUARY_31 + 21662),
        ("20260131T060102Z", JANUARY_31 + 21662),
        ("1769817600", JANUARY_31),
        ("1769817600.5", JANUARY_31 + 0.5),
        ("0", 0),
    ],
)
def test_a_date_without_separators_is_a_date(text, seconds):
    assert _start(text) == seconds


@pytest.mark.parametrize("text", ["2026", "202601", "2026.01", "31012026", "20260231", "2026013106"])
def test_digits_that_may_mean_two_things_are_refused(text):
    with pytest.raises(argparse.ArgumentTypeError, match="2026-01-31T06:00Z"):
        _start(text)
