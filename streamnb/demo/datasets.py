"""The data sets that the demo can run on."""

import json
import socket
from collections.abc import Callable
from http.client import HTTPException
from importlib.resources import files
from typing import Any, NamedTuple
from zipfile import BadZipFile

from streamnb.errors import StreamnbError

DOWNLOAD_SILENCE_SECONDS = 20.0

Event = dict[str, Any]


class Dataset(NamedTuple):
    """Labelled events, with their field types, their classes and the credit for their source."""

    credit: str
    fields: dict[str, str]
    classes: tuple[str, str]
    events: list[Event]
    ends_with_correction: bool = False  # its messages are model-written, so they join no real data set


def bundled_messages() -> list[Event]:
    """Load the bundled messages. They are model-written and model-labelled, so never measure on them."""
    lines = files(__package__).joinpath("model_written_messages.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


def _bundled() -> Dataset:
    credit = (
        "Model-written and model-labelled messages. They show how streamnb works, and their figures "
        "are no benchmark: for real data, try --dataset phishing or --dataset sms-spam."
    )
    return Dataset(credit, {"text": "text"}, ("ham", "spam"), bundled_messages(), ends_with_correction=True)


def _sms_spam() -> Dataset:
    from river.datasets import SMSSpam

    source = SMSSpam()
    usual_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_SILENCE_SECONDS)  # river's download has no timeout of its own
    try:
        source.download(verbose=False)
        events = [
            {"text": row["body"].rstrip("\n"), "label": "spam" if spam else "ham"} for row, spam in source
        ]
    except (OSError, HTTPException, BadZipFile, RuntimeError) as error:
        raise StreamnbError(
            f"cannot get the SMS Spam Collection from {source.url} ({error}). If this machine is offline, "
            "unpack that file into SMSSpam/ under $RIVER_DATA (by default ~/river_data), or run "
            "`streamnb demo --dataset phishing`, which needs no network."
        ) from None
    finally:
        socket.setdefaulttimeout(usual_timeout)
    credit = "The SMS Spam Collection, by Almeida, Gómez Hidalgo and Yamakami (2011), through river's loader."
    return Dataset(credit, {"text": "text"}, ("ham", "spam"), events)


def _phishing() -> Dataset:
    from river.datasets import Phishing

    rows = list(Phishing())
    events = [{**row, "label": "phishing" if phishing else "legitimate"} for row, phishing in rows]
    credit = "Website Phishing, by Abdelhamid, Ayesh and Thabtah (2014, UCI repository), as river ships it."
    # Each feature is a code with two or three values.
    return Dataset(credit, dict.fromkeys(rows[0][0], "category"), ("legitimate", "phishing"), events)


DATASETS: dict[str, Callable[[], Dataset]] = {
    "bundled": _bundled,
    "sms-spam": _sms_spam,
    "phishing": _phishing,
}
