"""The times of messages, in each unit and spelling."""

import json

import pytest

from streamnb.config import Config
from streamnb.config.settings import InputSettings
from streamnb.engine.codec.decoding import Decoder

MOMENT = 1539202764  # 2018-10-10T20:19:24Z


def decode(times, unit="seconds"):
    decoder = Decoder(Config(input=InputSettings(time="at", time_unit=unit)), 1000)
    return decoder.decode([json.dumps({"text": "a", "at": time}).encode() for time in times])


@pytest.mark.parametrize(("unit", "scale"), [("seconds", 1), ("milliseconds", 1000), ("microseconds", 10**6)])
def test_numbers_are_in_the_configured_unit_and_dates_are_not(unit, scale):
    numbers = [(MOMENT + 0.25) * scale, MOMENT * scale, None]
    assert decode(numbers, unit).times == [MOMENT + 0.25, MOMENT, None]
    mixed = [*numbers, str(MOMENT * scale), "2018-10-10T20:19:24Z", 60 * scale, 0]
    assert decode(mixed, unit).times == [MOMENT + 0.25, MOMENT, None, MOMENT, MOMENT, 60, 0]


@pytest.mark.parametrize(
    "text",
    [
        "Wed, 10 Oct 2018 22:19:24 +0200",
        "Wed, 10 Oct 2018 13:19:24 -0700 (PDT)",
        "10 Oct 2018 20:19:24 -0000",
        "Wed, 10 Oct 18 16:19:24 EDT",
        "Wed,\r\n 10 oct 2018 20:19:24 GMT",
        "Wed Oct 10 20:19:24 +0000 2018",
        "Wed Oct 10 15:19:24 -0500 2018",
        "Wed Oct 10 20:19:24 2018",
    ],
)
def test_dates_of_mail_and_twitter(text):
    assert decode([text]).times == [MOMENT]


@pytest.mark.parametrize(
    ("time", "unit", "cause"),
    [
        (MOMENT * 1000, "seconds", 'time_unit = "milliseconds"'),
        (str(MOMENT * 10**6), "seconds", 'time_unit = "microseconds"'),
        (MOMENT, "milliseconds", 'time_unit = "seconds"'),
        (MOMENT * 1000, "microseconds", 'time_unit = "milliseconds"'),
        (MOMENT * 10**9, "microseconds", "input.time_unit"),
        ("nan", "seconds", "out of range"),
        ("10 Oct 2018 08:19:24 PM", "seconds", "unknown zone"),
        ("Wed Oct 10 22:19:24 CEST 2018", "seconds", "unknown zone"),
        ("31 Feb 2018 20:19:24 +0000", "seconds", "ISO 8601"),
        ("10/11/2018 20:19", "milliseconds", "epoch milliseconds"),
    ],
)
def test_a_time_that_would_be_misread_rejects_its_message_alone(time, unit, cause):
    decoded = decode([1, time], unit)
    assert list(decoded.errors) == [1]
    assert cause in decoded.errors[1].detail
