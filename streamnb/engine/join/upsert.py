"""A label is an upsert: what it changes, given what its event has had so far."""

from streamnb.engine.classes import ClassIndex
from streamnb.engine.join.plan import Plan
from streamnb.engine.join.store import ASSUMED, CLOSED, LABELLED, OPEN, JoinRecord, JoinStore
from streamnb.model.steps import CHANGED, LEARN, PROMPT, UNLEARN


class Labeller:
    def __init__(self, memory: JoinStore, classes: ClassIndex, epoch: int, learn: bool) -> None:
        self._memory = memory
        self._classes = classes
        self.epoch = epoch
        self.learns = learn

    def label(self, plan: Plan, entry: JoinRecord, label: str, row: int | None = None) -> None:
        """`row` is given for an entry that was made just now, from that row of the batch."""
        index = self._classes.index(label)
        name = self._classes.names[index]
        if not entry.judged and entry.label != name:
            self._judge(plan, entry, index)
        entry.judged = True
        if row is None:
            self._memory.changed.append(entry)
        if not self.learns:
            plan.tally.labels["frozen"] += 1
            if entry.state == OPEN:
                entry.state = CLOSED  # or it would be assumed once learning resumes, against its label
            return
        if entry.label == name:
            plan.tally.labels["repeated"] += 1
        elif entry.label is None:
            plan.tally.labels["applied"] += 1
            is_prompt = row is not None or entry is self._memory.queue[-1]
            row = plan.recall(entry.message) if row is None else row
            self._teach(plan, entry, row, LEARN | PROMPT if is_prompt else LEARN, index)
        else:
            plan.tally.labels["changed"] += 1
            row = self._take_back(plan, entry, entry.label, UNLEARN | CHANGED)
            self._teach(plan, entry, row, LEARN | CHANGED, index)
        entry.state = LABELLED

    def withdraw(self, plan: Plan, entry: JoinRecord, may_be_assumed: bool) -> None:
        if not self.learns:
            plan.tally.labels["frozen"] += 1
        elif entry.label is None:
            plan.tally.labels["repeated"] += 1
        else:
            plan.tally.labels["withdrawn"] += 1
            self._take_back(plan, entry, entry.label, UNLEARN)
            entry.label, entry.state = None, OPEN if may_be_assumed else CLOSED
            self._memory.changed.append(entry)

    def assume(self, plan: Plan, entry: JoinRecord, label: str) -> None:
        """The entry stays unjudged, so that a label which proves this wrong is judged in its turn."""
        index = self._classes.index(label)
        if not entry.judged:
            self._judge(plan, entry, index)
        plan.tally.labels["assumed" if self.learns else "frozen"] += 1
        entry.state = ASSUMED if self.learns else CLOSED
        if self.learns:
            self._teach(plan, entry, plan.recall(entry.message), LEARN, index)
        self._memory.changed.append(entry)

    def _judge(self, plan: Plan, entry: JoinRecord, index: int) -> None:
        plan.judged.append(entry)
        plan.judged_labels.append(index)
        plan.judged_after.append(len(plan.scored))
        plan.judged_delays_seconds.append(self._memory.age_seconds(entry))

    def _teach(self, plan: Plan, entry: JoinRecord, row: int, action: int, index: int) -> None:
        plan.learn(row, action, index, self.epoch)
        entry.label, entry.epoch = self._classes.names[index], self.epoch

    def _take_back(self, plan: Plan, entry: JoinRecord, label: str, action: int) -> int:
        row = plan.recall(entry.message)
        plan.steps += (row, action, self._classes.index(label), entry.epoch)
        return row
