"""How each heuristic is switched off. A kernel has its constants compiled in, so this must come first."""

import math
from importlib import import_module
from typing import Any

from streamnb.fields.spec import WeightPrior
from streamnb.model.fusion.kernel import run_fusion
from streamnb.model.jit import inlined


@inlined
def _mean(evidence: Any, _maturities: Any, _least_maturity: Any) -> Any:
    total = 0.0
    for value in evidence:
        total += value
    return total / len(evidence)


@inlined
def _linear(scales: float, clip_scale: float) -> float:
    return max(-200.0, min(scales * clip_scale, 200.0))


@inlined
def _all_present(_sensors: Any, _evidence_scales: Any) -> tuple[float, float]:
    return 1.0, 1e9


@inlined
def _no_reach(_present_share: float) -> float:
    return 0.0


# By the names of the modules of streamnb.model.fusion, and of what is replaced in them.
HEURISTICS: dict[str, dict[str, Any]] = {
    "soft clip": {"stacking.soft_clipped": _linear},
    "bound on evidence": {"stacking._MAX_SCALES": 1e100},
    "centre of three": {"stacking._centre": _mean},
    "meta-features": {"state._META_FEATURE_PRIOR": WeightPrior(0, 0)},
    "weight on the shares": {"state._SHARES_PRIOR": WeightPrior(0, 0)},
    "biases": {"state._BIAS_PRIOR": WeightPrior(0, 0)},
    "narrower priors": {"state._FEW_SENSORS": math.inf},
    "present share": {"stacking._present_share": _all_present},
    "imputation": {"missing.reach": _no_reach},
    "sharpening when imputing": {"missing._SHARPENING_POWER": 0.0},
    "young classes": {"young_classes._MATURE_SIZE": 1e-300},
    "trust in upstream": {"state.FIRST_LEAD": -math.inf},
    "lasting noise": {"step_size._LASTING_NOISE": 0.0},
    "early noise": {"step_size._EARLY_NOISE": 0.0},
    "alarm": {"step_size._ALARM_NOISE": 0.0},
    "first run": {"step_size._LEAST_RUNS": 0},
    "long runs": {"step_size._MAX_RUN_SURPRISE": math.inf},
    "loss budget": {"step_size._LOSS_BUDGET": 1e9},
    "bound on a step": {"step_size._LONE_GAIN": math.inf},
    "change margin": {"step_size._CHANGE_MARGIN": 0.0},
    "reset on withdrawals": {"step_size._RESET_RATE": 0.0},
    "certain labels": {"kalman._CERTAIN_LOG_ODDS": 700.0},
    "recent labels": {"recency._LEAST_SAVING": math.inf},
    "gate on the shift": {"recency._LEAST_SAVING": -math.inf},
    "nearness": {"recency.CHANCE_NEARNESS": math.inf},
    "moderation": {"moderation._ADDED_SQUARES": math.inf},
    "bounds on the shift": {"recency._MAX_SHIFT": 1e9, "recency._MAX_SHARPENING": 1e9},
}


def switch_off(heuristic: str) -> None:
    for path, value in HEURISTICS[heuristic].items():
        name, attribute = path.split(".")
        module = import_module(f"streamnb.model.fusion.{name}")
        getattr(module, attribute)  # so that a renamed constant is an error, and no silent "worth nothing"
        setattr(module, attribute, value)
    kernel: Any = run_fusion
    kernel.__wrapped__._cache.disable()
