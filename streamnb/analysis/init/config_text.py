"""A proposal written as a commented TOML config."""

from msgspec.structs import asdict

from streamnb.analysis.init.feedback import Feedback
from streamnb.analysis.init.proposal import Proposal
from streamnb.analysis.wording import one_line, some
from streamnb.config import Config
from streamnb.config.settings import Limits
from streamnb.config.writing import toml_key, toml_value
from streamnb.section import Section

_COMMENT_COLUMN = 32
# Named one by one, so that a new secret is never printed by default.
_PUBLIC_SETTINGS = {
    "client",
    "security_protocol",
    "ssl_check_hostname",
    "sasl_mechanism",
    "sasl_username",
    "oauth_client_id",
    "oauth_scope",
    "aws_region",
    "url",
    "user",
}


def config_text(proposal: Proposal, connection: Config | None = None) -> str:
    """The config. `connection` is the one by which a topic was sampled."""
    sampled = f"{proposal.rows_sampled:,}"
    if proposal.rows_sampled < proposal.rows_scanned:
        sampled += f" of {proposal.rows_scanned:,}"
    tables = [
        [_comment(f"Proposed by `streamnb init` from {sampled} rows. Edit freely.")]
        + [_comment(f"WARNING: {warning}") for warning in proposal.warnings()],
        _input_table(proposal),
        _fields_table(proposal),
        _model_table(proposal),
        _labels_table(proposal.feedback) if proposal.feedback else [],
        [
            "[output]",
            _suggestion("explain", '"tokens"', "add each sensor's opinion and the words that weighed most"),
        ],
    ]
    if connection is not None:
        tables += [_connection_table(name, getattr(connection, name)) for name in ("kafka", "registry")]
    return "\n\n".join("\n".join(table) for table in tables if table) + "\n"


def _input_table(proposal: Proposal) -> list[str]:
    lines = ["[input]"]
    if proposal.id is not None:
        lines.append(_line("id", toml_value(proposal.id), "joins a late label to its event"))
    elif "id" in proposal.unusable:
        lines.append(_line("id", '"no id"', f"names no key, since {proposal.unusable['id']}"))
    else:
        lines.append(_suggestion("id", '"id"', "needed only for labels that come later than their event"))
    if proposal.label is not None:
        lines.append(_line("label", toml_value(proposal.label), "the class to learn"))
    elif "label" in proposal.unusable:
        lines.append(_line("label", '"no label"', f"names no key, since {proposal.no_label_message()}"))
    elif proposal.feedback is None:
        lines.append(_suggestion("label", '"label"', proposal.no_label_message()))
    if proposal.time is not None:
        name, unit = proposal.time
        lines.append(_suggestion("time", toml_value(name), "run the label window on the events' own times"))
        if unit != "seconds":
            lines.append(_line("time_unit", toml_value(unit), f"of {name}, once `time` names it"))
    if proposal.tenant is not None:
        lines.append(
            _suggestion("tenant", toml_value(proposal.tenant), "let each one's labels correct its answers")
        )
    return lines


def _labels_table(feedback: Feedback) -> list[str]:
    return [
        "[labels]",
        _line("id", toml_value(feedback.id), f"{feedback.matches:,} sampled events have one of these ids"),
        _line("label", toml_value(feedback.label), f"its values are {some(feedback.classes)}"),
        _suggestion("aliases", '{ junk = "spam" }', "other names for a class"),
    ]


def _connection_table(name: str, settings: Section) -> list[str]:
    """The settings with which the sample was read. Those that may be secret are only named."""
    default = type(settings)()
    given = {key: value for key, value in asdict(settings).items() if value != getattr(default, key)}
    lines = [
        f"{key} = {toml_value(value)}"
        if key in _PUBLIC_SETTINGS or key.endswith("file")
        else _comment(f"Not copied, so set it again: {key}")
        for key, value in given.items()
    ]
    return [f"[{name}]", *lines] if lines else []


def _fields_table(proposal: Proposal) -> list[str]:
    lines = ["[fields]", "# Types: text, tokens, category, number, posterior, vector, email."]
    for name, guess in proposal.fields.items():
        leak = "; WARNING: it gives the label away" if name in proposal.leaks else ""
        kind = f'{{ type = "{guess.type}", base64 = true }}' if guess.is_base64 else f'"{guess.type}"'
        lines.append(_line(name, kind, guess.reason + leak))
    left_out = {name: guess for name, guess in proposal.guesses.items() if not guess.type}
    return lines + [
        _comment(f"Left out: {toml_value(name)}, {guess.reason}") for name, guess in left_out.items()
    ]


def _model_table(proposal: Proposal) -> list[str]:
    lines = ["[model]"]
    if 0 < len(proposal.classes) <= Limits().classes:
        # Never declared here: no sample proves that there is no other class, which would then be refused.
        lines.append(
            "# The sample's classes. Declare them only if there are no more: any other is then rejected."
        )
        lines.append(_comment(f"classes = [{', '.join(map(toml_value, proposal.classes))}]"))
    lines.append(_suggestion("half_life_examples", "100000", "forget old examples, if the stream drifts"))
    return lines


def _suggestion(key: str, value: str, remark: str) -> str:
    return f"{_comment(f'{key} = {value}'):<{_COMMENT_COLUMN}} {_comment(remark)}"


def _line(key: str, value: str, remark: str) -> str:
    return f"{f'{toml_key(key)} = {value}':<{_COMMENT_COLUMN}} {_comment(remark)}"


def _comment(text: str) -> str:
    return f"# {one_line(text)}"
