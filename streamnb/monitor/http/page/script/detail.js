// The open event: its content, the verdict that was published, its label, and today's explanation.

const LABEL_KEYS = "123456789";
const MANY_CLASSES = 12;

const detail = { problem: null }; // the refusal of the last request for the open event

const note = (text) => text && element("p", "note", text);

function labelView(item) {
  const label = labelOf(item.id);
  if (unlearned.has(item.id)) return [label === null ? "none" : classChip(label), note("accepted, not yet learned")];
  if (item.assumed) return [classChip(item.label), note("assumed, as nobody objected")];
  if (label === null) return ["none"];
  return [classChip(label)];
}

function todayView(item) {
  const today = item.explanation;
  if (detail.problem) return [today && verdictView(today), note(`${today ? "not up to date" : "not known"}: ${detail.problem.message}`)];
  if (!today) return ["…"];
  return [verdictView(today), note(item.label !== null ? "with this label learned" : `from ${counted(today.learned, "example")}`)];
}

function showLabelling(id) {
  showChoices(byId("label-buttons"), id, classNames, LABEL_KEYS);
  byId("label-buttons").classList.toggle("many", classNames.length > MANY_CLASSES);
  byId("labelling").hidden = Boolean(labelling.refusal);
  byId("withdraw").hidden = Boolean(labelling.refusal) || labelOf(id) === null;
}

function showContent(event, words) {
  redraw(byId("main-fields"), [event, words], () => {
    const { shown, folded, foldedCount } = eventView(event, words);
    byId("more").hidden = !folded;
    byId("more-fields").replaceChildren(folded || "");
    setText("more-title", counted(foldedCount, "more field"));
    return shown;
  });
}

function showEvent(item) {
  const { id, event, prediction, explanation, time } = item;
  showLabelling(id);
  showContent(event, wordsOf(explanation));
  redraw(byId("published"), [prediction, time], () => [verdictView(prediction), note(time && moment(new Date(1000 * time)))]);
  const failure = unsavedRemark(id);
  redraw(byId("label"), [labelOf(id), unlearned.has(id), item.label, item.assumed, failure], () => [
    ...labelView(item),
    failure && element("p", "note failed", failure),
  ]);
  redraw(byId("today"), [explanation, item.label, detail.problem?.message], () => todayView(item));
  redraw(byId("explanation"), [explanation], () => (explanation ? explanationView(explanation, "Today's reasons") : []));
}

// The open event, unless it is gone. During a restore or an outage, what was last read of it stays.
function openItem() {
  const isGone = ["unknown_event", "other_replica"].includes(detail.problem?.reason);
  return isGone ? undefined : remembered.get(eventList.openId);
}

function showDetail() {
  const id = eventList.openId;
  const item = openItem();
  byId("review").classList.toggle("has-open", id !== null);
  byId("detail-help").hidden = id !== null;
  byId("detail").hidden = !item;
  byId("copy-event").hidden = !(item && canCopyEvents);
  const tenant = item?.tenant ?? null;
  redraw(byId("detail-id"), [id, tenant], () => [
    id !== null && isolated(id),
    tenant !== null && element("span", "note", " of tenant ", isolated(tenant)),
  ]);
  setNotice("detail-note", !item && detail.problem ? whyMissing(detail.problem) : "");
  if (item) showEvent(item);
}

async function refreshDetail() {
  const id = eventList.openId;
  if (id === null) return;
  const problem = await fetchEvent(id).then(() => null, (refusal) => refusal);
  if (id !== eventList.openId) return;
  detail.problem = problem;
  showDetail();
}

byId("withdraw").addEventListener("click", () => setLabel(eventList.openId, null));
byId("copy-event").addEventListener("click", () => fillTryBox(asSent(openItem())));
onSubmit("new-class", () => {
  const name = byId("new-class-name").value.trim();
  if (name) setLabel(eventList.openId, classTypedAs(name));
  byId("new-class").reset();
});
