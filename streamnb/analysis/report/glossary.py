"""The terms that a report may use, in plain words. A report explains those that it does use."""

import re
from typing import NamedTuple


class Term(NamedTuple):
    """An entry of the glossary."""

    name: str
    pattern: str  # by which a page is seen to use it
    meaning: str


TERMS = (
    Term("Accuracy", "accuracy", "The share of examples whose most probable class was their label."),
    Term(
        "Baseline", "baseline", "A guess that reads no field: the commonest class so far, or the last label."
    ),
    Term("Brier", "brier", "The mean squared error of the probabilities, from 0 (perfect) to 2."),
    Term(
        "Calibration error",
        "calibration",
        "The mean gap between how sure the model was and how often it was right. At 0.02, a 90% means about "
        "88% to 92%.",
    ),
    Term("Embed", r"\bembed", "An option of a text field: a sentence model reads it for its meaning too."),
    Term("F1", r"\bf1\b", "Precision and recall in one figure, which is high only if both are."),
    Term(
        "False positive",
        "false.positive",
        "An example that was given a class but belongs to another. Their rate is their share of the "
        "negatives: all the examples of other classes.",
    ),
    Term("Form", "-form:", "The shape of a mail's header: a is letters, 9 a number, and x any other word."),
    Term(
        "Fusion",
        "fusion|tempered|fused",
        "How the sensors' answers become one. Plain, or untempered, fusion takes each at its word, and is "
        "often too sure. Tempered fusion, the default, learns how far to trust each.",
    ),
    Term("Γ_opt", "Γ_opt", "The rule of fusion. It takes the sensors to be independent inside each class."),
    Term(
        "Interval",
        "interval",
        "The range in which the true rate lies, with 95% confidence. More examples make it narrower.",
    ),
    Term(
        "Log-loss",
        "log-loss",
        "How far the probabilities were from the labels, with confident mistakes costing most. 0 is perfect, "
        "and always saying 50:50 gives 0.693.",
    ),
    Term("Precision", "precision", "Of the examples that were given a class, the share that belong to it."),
    Term("Recall", "recall", "Of the examples that belong to a class, the share that were given it."),
    Term(
        "ROC AUC",
        "roc auc",
        "The chance that an example of a class gets a higher probability of it than one of another class.",
    ),
    Term(
        "Sensor",
        "sensor",
        "One of the small models whose answers are joined. Most are named by their field, a dot and a kind.",
    ),
    Term(
        "Status",
        "status|unsure|warm(ing|ed) up",
        "A prediction is warming up until two classes have a few examples, unsure under its class's "
        "threshold, and ok if it can be acted on.",
    ),
    Term(
        "Tenant",
        "tenant",
        "A customer or a mailbox whose own labels correct the answers that the shared model gives it.",
    ),
    Term("Threshold", "threshold", "The least probability at which a class is acted on."),
)

SENSOR_KINDS = (
    Term("bernoulli", "bernoulli", "Reads which words or values are present, and which are absent."),
    Term("bins", r"\.bins", "Reads which range a number falls in."),
    Term("categorical", "categorical", "Reads which one of a set of values a field has."),
    Term("characters", r"\.characters", "Reads short runs of characters, and so sees through odd spellings."),
    Term("discriminant", r"\.discriminant", "Reads a vector's direction."),
    Term("embedding", r"\.embedding", "Reads a text's meaning, as a sentence model gives it."),
    Term("forest", r"\bforest", "Reads all the numbers and categories in combination."),
    Term("gaussian", "gaussian", "Reads a number against each class's mean and spread."),
    Term("linear", r"\.linear", "Reads a number against each class's mean, with one spread for all."),
    Term("multinomial", "multinomial", "Reads how often each word or value occurs."),
    Term("pairs", r"\.(pairs|triples|quadruples|quintuples)", "Reads words that follow one another."),
    Term("posterior", r"\.posterior", "Reads another classifier's probabilities."),
    Term("residuals", r"\.residuals", "Reads words, and learns most from the examples that it got wrong."),
)


def used_in(terms: tuple[Term, ...], text: str) -> list[Term]:
    return [term for term in terms if re.search(term.pattern, text, re.IGNORECASE)]
