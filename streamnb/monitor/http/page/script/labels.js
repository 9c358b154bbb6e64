// Sending labels, following each until it is learned, and undoing them.

const MAX_FOLLOWED_AT_ONCE = 5;
const FRESH_MS = 5000; // an older copy of an event may lack another moderator's label, which undo must restore
const MAX_NAMED_ID_CHARACTERS = 40;

const labelling = { refusal: null, learns: true, onChange() {}, onLearned() {} };
const unlearned = new Map(); // by id: the label that was accepted, and the ones that the event may show until then
const undoable = [];
let sending = Promise.resolve(); // one at a time, so that they reach the daemon in order
let reportedId = null;

const realLabel = (item) => (item?.assumed ? null : (item?.label ?? null));
const labelOf = (id) => (unlearned.has(id) ? unlearned.get(id).label : realLabel(remembered.get(id)));

const labelledIds = () => [...unlearned.keys(), ...undoable.map(([id]) => id)];

function report(id, parts, hasFailed = false) {
  reportedId = id;
  byId("activity").className = hasFailed ? "failed" : "";
  byId("activity").replaceChildren(element("b", "", isolated(clipped(id, MAX_NAMED_ID_CHARACTERS))), ": ", ...parts);
}

const describeLabel = (label) => (label === null ? ["label removed."] : ["labelled ", classChip(label), "."]);

// Says whether the event's label will change.
async function send(id, label) {
  try {
    await ask("v1/labels", JSON.stringify({ id, label }));
  } catch (refusal) {
    const outcome = refusal.reason === "no_answer" ? "may not have been saved" : "was not saved";
    report(id, [`the label ${outcome}, because ${refusal.message}`], true);
    return false;
  }
  if (!labelling.learns) {
    report(id, ["the label was sent, but the model is frozen: it only measures accuracy, and is not kept."]);
    return false;
  }
  const earlier = [...(unlearned.get(id)?.earlier ?? []), labelOf(id)];
  unlearned.set(id, { label, earlier });
  report(id, [...describeLabel(label), " Accepted, not yet learned."]);
  return true;
}

function inTurn(work) {
  sending = sending.then(work).finally(() => {
    byId("undo").disabled = !undoable.length;
    labelling.onChange();
    followLabels();
  });
}

// A null label withdraws the event's.
function setLabel(id, label) {
  if (labelling.refusal) return report(id, [labelling.refusal], true);
  inTurn(async () => {
    if (!(performance.now() - remembered.get(id)?.askedAt < FRESH_MS)) await fetchEvent(id).catch(() => {});
    const previous = labelOf(id);
    if (label !== previous && (await send(id, label))) undoable.push([id, previous]);
  });
}

function undo() {
  inTurn(async () => {
    if (undoable.length && (await send(...undoable.at(-1)))) undoable.pop();
  });
}

// The label that shows may differ from the one sent: by its spelling, an alias, or someone else's later label.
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
