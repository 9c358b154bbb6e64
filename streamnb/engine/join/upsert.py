"""Labels as upserts: the model updates that a new, repeated, changed or withdrawn label causes."""

from streamnb.engine.classes import ClassIndex
from streamnb.engine.join.plan import Plan
from streamnb.engine.join.store import ASSUMED, CLOSED, LABELLED, OPEN, JoinRecord, JoinStore
from streamnb.model.steps import CHANGED, LEARN, PROMPT, UNLEARN


class LabelUpserter:
    """Sets or clears the label of a remembered event, and plans the steps that keep the model in line."""

    def __init__(self, store: JoinStore, classes: ClassIndex, epoch: int, learn: bool) -> None:
        self._store = store
        self._classes = classes
        self.epoch = epoch
        self.learns = learn

    def label(self, plan: Plan, record: JoinRecord, label: str, row: int | None = None) -> None:
        """Set an event's label. `row` is given if the record was just made from that row of the batch."""
        index = self._classes.index(label)
        name = self._classes.names[index]
        if not record.evaluated and record.label != name:
            self._evaluate(plan, record, index)
        record.evaluated = True
        if row is None:
            self._store.changed.append(record)
        if not self.learns:
            plan.tally.labels["frozen"] += 1
            if record.state == OPEN:
                record.state = CLOSED  # or it would be assumed once learning resumes, against its label
            return
        if record.label == name:
            plan.tally.labels["repeated"] += 1
        elif record.label is None:
            plan.tally.labels["applied"] += 1
            is_prompt = row is not None or record is self._store.queue[-1]
            row = plan.add_message(record.message) if row is None else row
            self._learn(plan, record, row, LEARN | PROMPT if is_prompt else LEARN, index)
        else:
            plan.tally.labels["changed"] += 1
            row = self._unlearn(plan, record, record.label, UNLEARN | CHANGED)
            self._learn(plan, record, row, LEARN | CHANGED, index)
        record.state = LABELLED

    def withdraw(self, plan: Plan, record: JoinRecord, may_be_assumed: bool) -> None:
        """Clear an event's label, and unlearn it."""
        if not self.learns:
            plan.tally.labels["frozen"] += 1
        elif record.label is None:
            plan.tally.labels["repeated"] += 1
        else:
            plan.tally.labels["withdrawn"] += 1
            self._unlearn(plan, record, record.label, UNLEARN)
            record.label, record.state = None, OPEN if may_be_assumed else CLOSED
            self._store.changed.append(record)

    def assume(self, plan: Plan, record: JoinRecord, label: str) -> None:
        """Apply the assumed label. The record is not marked evaluated, so a real label is evaluated too."""
        index = self._classes.index(label)
        if not record.evaluated:
            self._evaluate(plan, record, index)
        plan.tally.labels["assumed" if self.learns else "frozen"] += 1
        record.state = ASSUMED if self.learns else CLOSED
        if self.learns:
            self._learn(plan, record, plan.add_message(record.message), LEARN, index)
        self._store.changed.append(record)

    def _evaluate(self, plan: Plan, record: JoinRecord, index: int) -> None:
        plan.evaluated.append(record)
        plan.evaluated_labels.append(index)
        plan.evaluated_after.append(len(plan.scored))
        plan.evaluated_delays_seconds.append(self._store.age_seconds(record))

    def _learn(self, plan: Plan, record: JoinRecord, row: int, action: int, index: int) -> None:
        plan.learn(row, action, index, self.epoch)
        record.label, record.epoch = self._classes.names[index], self.epoch

    def _unlearn(self, plan: Plan, record: JoinRecord, label: str, action: int) -> int:
        row = plan.add_message(record.message)
        plan.steps += (row, action, self._classes.index(label), record.epoch)
        return row
