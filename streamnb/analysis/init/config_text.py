"""A proposal written as a commented TOML config."""

import re

from streamnb.analysis.init.inference import TIMESTAMP
from streamnb.analysis.init.proposal import Proposal
from streamnb.analysis.wording import one_line
from streamnb.config.settings import Limits

_COMMENT_COLUMN = 32


def config_text(proposal: Proposal) -> str:
    sampled = f"{proposal.rows_sampled:,}"
    if proposal.rows_sampled < proposal.rows_scanned:
        sampled += f" of {proposal.rows_scanned:,}"
    tables = [
        [_comment(f"Proposed by `streamnb init` from {sampled} rows. Edit freely.")]
        + [_comment(f"WARNING: {warning}") for warning in proposal.warnings()],
        _input_table(proposal),
        _fields_table(proposal),
        _model_table(proposal),
        [
            "[output]",
            _suggestion("explain", '"tokens"', "add each sensor's opinion and the words that weighed most"),
        ],
    ]
    return "\n\n".join("\n".join(table) for table in tables) + "\n"


def _input_table(proposal: Proposal) -> list[str]:
    lines = ["[input]"]
    if proposal.id is None:
        lines.append(_suggestion("id", '"id"', "needed only for labels that come later than their event"))
    else:
        lines.append(_line("id", _string(proposal.id), "joins a late label to its event"))
    if proposal.label is None:
        lines.append(_suggestion("label", '"label"', proposal.no_label_message()))
    else:
        lines.append(_line("label", _string(proposal.label), "the class to learn"))
    for name in [name for name, guess in proposal.guesses.items() if guess is TIMESTAMP][:1]:
        lines.append(_suggestion("time", _string(name), "ISO 8601 or epoch seconds, for the label window"))
    return lines


def _fields_table(proposal: Proposal) -> list[str]:
    lines = ["[fields]", "# Types: text, tokens, category, number, posterior."]
    for name, guess in proposal.fields.items():
        leak = "; WARNING: it gives the label away" if name in proposal.leaks else ""
        lines.append(_line(name, f'"{guess.type}"', guess.reason + leak))
    left_out = {name: guess for name, guess in proposal.guesses.items() if not guess.type}
    return lines + [
        _comment(f"Left out: {_string(name)}, {guess.reason}") for name, guess in left_out.items()
    ]


def _model_table(proposal: Proposal) -> list[str]:
    lines = ["[model]"]
    if 0 < len(proposal.classes) <= Limits().classes:
        # Never declared here: no sample proves that there is no other class, which would then be refused.
        lines.append(
            "# The sample's classes. Declare them only if there are no more: any other is then rejected."
        )
        lines.append(_comment(f"classes = [{', '.join(map(_string, proposal.classes))}]"))
    lines.append(_suggestion("half_life_examples", "100000", "forget old examples, if the stream drifts"))
    return lines


def _suggestion(key: str, value: str, remark: str) -> str:
    return f"{_comment(f'{key} = {value}'):<{_COMMENT_COLUMN}} {_comment(remark)}"


def _line(key: str, value: str, remark: str) -> str:
    spelt = key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _string(key)
    return f"{f'{spelt} = {value}':<{_COMMENT_COLUMN}} {_comment(remark)}"


def _comment(text: str) -> str:
    return f"# {one_line(text)}"


def _string(text: str) -> str:
    """A TOML string with nothing in it that could steer a terminal."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return (
        '"' + "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in escaped) + '"'
    )
