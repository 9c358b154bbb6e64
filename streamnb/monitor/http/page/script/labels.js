// Sending labels, following each until it is learned, and undoing them.

const MAX_FOLLOWED_AT_ONCE = 5;
const MAX_NAMED_ID_CHARACTERS = 40;

const labelling = { refusal: null, learns: true, onChange() {}, onLearned() {} };
const unlearned = new Map(); // by id: the label that was accepted, and the ones that the event may show until then
const unsaved = new Map(); // by id: a label that was refused or got no answer, and the remark that says so
const undoable = [];
let sending = Promise.resolve(); // one at a time, so that they reach the daemon in order
let reportedId = null;

const realLabel = (item) => (item?.assumed ? null : (item?.label ?? null));
const labelOf = (id) => (unlearned.has(id) ? unlearned.get(id).label : realLabel(remembered.get(id)));

const unsavedRemark = (id) => (unsaved.has(id) && unsaved.get(id).label !== labelOf(id) ? unsaved.get(id).remark : "");

const labelledIds = () => [...unlearned.keys(), ...undoable.map(({ id }) => id)];

function report(id, parts, hasFailed = false) {
  reportedId = id;
  byId("activity").className = hasFailed ? "failed" : "";
  byId("activity").replaceChildren(element("b", "", isolated(clipped(id, MAX_NAMED_ID_CHARACTERS))), ": ", ...parts);
}

const describeLabel = (label) => (label === null ? ["label removed."] : ["labelled ", classChip(label), "."]);

const causeOf = ({ reason, message }) => (reason === "unknown_event" ? "the event has left the window" : message);

// Another label's report soon replaces this one, so the event keeps a remark.
function reportUnsaved(id, label, refusal, outcome = "was not saved") {
  unsaved.set(id, { label, remark: `label ${outcome}` });
  report(id, [`the label ${outcome}, because ${causeOf(refusal)}`], true);
}

// Reads the event again, as another moderator may have labelled it. Returns any refusal that makes a label pointless.
const reread = (id) =>
  fetchEvent(id).then(() => null, (refusal) => (["unknown_event", "no_answer"].includes(refusal.reason) ? refusal : null));

// Returns "accepted", "frozen", or the reason of the refusal.
async function send(id, label) {
  try {
    await ask("v1/labels", JSON.stringify({ id, label }));
  } catch (refusal) {
    reportUnsaved(id, label, refusal, refusal.reason === "no_answer" ? "may not have been saved" : undefined);
    return refusal.reason;
  }
  unsaved.delete(id);
  if (!labelling.learns) {
    report(id, ["the label was sent, but the model is frozen: it only measures accuracy, and is not kept."]);
    return "frozen";
  }
  const earlier = [...(unlearned.get(id)?.earlier ?? []), labelOf(id)];
  unlearned.set(id, { label, earlier });
  report(id, [...describeLabel(label), " Accepted, not yet learned."]);
  return "accepted";
}

function inTurn(work) {
  const showOutcome = () => {
    byId("undo").disabled = !undoable.length;
    labelling.onChange();
    followLabels();
  };
  sending = sending.then(work).finally(showOutcome).catch(reportError); // or one error would drop all later labels
}

// A null label withdraws the event's.
function setLabel(id, label) {
  if (labelling.refusal) return report(id, [labelling.refusal], true);
  report(id, ["sending…"]);
  inTurn(async () => {
    const refusal = await reread(id);
    if (refusal) return reportUnsaved(id, label, refusal);
    const previous = labelOf(id);
    if (label === previous && !unsaved.has(id)) {
      return report(id, [...describeLabel(label), unlearned.has(id) ? " Accepted, not yet learned." : " No change."]);
    }
    // A label that got no answer may have arrived, so it too can be undone.
    if (["accepted", "no_answer"].includes(await send(id, label)) && label !== previous) undoable.push({ id, label, previous });
  });
}

function undo() {
  inTurn(async () => {
    if (!undoable.length) return;
    const { id, label, previous } = undoable.at(-1);
    report(id, ["undoing…"]);
    const refusal = await reread(id);
    const isChanged = ![label, previous].includes(labelOf(id));
    if (refusal || isChanged) {
      report(id, [`not undone, because ${refusal ? causeOf(refusal) : "its label has been changed since"}`], true);
      if (refusal?.reason !== "no_answer") undoable.pop();
    } else if ((await send(id, previous)) === "accepted") undoable.pop();
  });
}

// The label that shows may differ from the one sent: someone else's may have come after it.
async function follow([id, sent]) {
  let outcome;
  try {
    const label = realLabel(await fetchEvent(id));
    if (label !== sent.label && sent.earlier.includes(label)) return;
    outcome = [...describeLabel(label), label === null ? " Unlearned." : " Learned."];
  } catch (refusal) {
    if (refusal.reason === "other_replica") outcome = ["the label goes to the other replica that now holds this event."];
    else if (refusal.reason === "unknown_event") outcome = ["this event has left the window, so its label may not be learned."];
    else return;
  }
  if (unlearned.get(id) !== sent) return;
  unlearned.delete(id);
  if (id === reportedId) report(id, outcome);
  labelling.onChange();
  labelling.onLearned();
}

// A few at a time, in rotation, so that a long wait does not become a flood of requests.
function followLabels() {
  const due = [...unlearned].sort(([, one], [, other]) => (one.askedAt ?? 0) - (other.askedAt ?? 0)).slice(0, MAX_FOLLOWED_AT_ONCE);
  for (const [, sent] of due) sent.askedAt = performance.now();
  return Promise.all(due.map(follow));
}

byId("undo").addEventListener("click", undo);
