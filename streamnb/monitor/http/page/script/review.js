// The review card as a whole: its filters, which event is open, and keeping both panes fresh.

const TYPING_PAUSE_MS = 400; // a search that finds nothing is costly, so there is none for each letter

const review = { isOn: null, typingTimer: null }; // `isOn` is null until the daemon has said

const isReviewing = () => review.isOn && !access.isLocked;

function filterQuery() {
  const filters = {
    status: byId("only-unsure").checked ? "unsure" : "",
    labelled: byId("only-unlabelled").checked ? "false" : "",
    prediction: byId("only-class").value,
    tenant: byId("only-tenant")?.value.trim(),
  };
  return String(new URLSearchParams(Object.entries(filters).filter(([, value]) => value)));
}

function whyEmpty() {
  if (byId("only-unsure").checked && !SETTINGS.hasThresholds) {
    return "No verdict is unsure, because no class has a threshold. Set thresholds under [output] in the config.";
  }
  if (eventList.older) return "None of the events searched so far matches.";
  return filterQuery() ? "No remembered event matches." : "No event is remembered yet. They appear here as they are scored.";
}

// Reads a page of events, and hands it to `take` unless the filters have changed meanwhile.
async function readPage(query, take) {
  const filters = filterQuery();
  const page = await fetchEvents(query).catch((refusal) => refusal);
  if (filters !== filterQuery()) return;
  if (page instanceof Refusal) {
    if (eventList.rows.size) setText("list-note", `Not up to date: ${page.message}`);
    else setNotice("list-empty", whyMissing(page));
    return;
  }
  take(page);
  setNotice("list-empty", eventList.rows.size ? "" : whyEmpty());
  offerExamples(page.ids.map((id) => asSent(remembered.get(id))));
  forgetAllBut(new Set([...eventList.rows.keys(), ...(eventList.latest?.ids ?? []), ...labelledIds(), eventList.openId]));
}

async function refreshReview() {
  if (isReviewing()) await Promise.all([readPage(filterQuery(), takeLatest), refreshDetail()]);
}

function applyFilters() {
  clearTimeout(review.typingTimer);
  eventList.latest = null;
  showLatest();
  setNotice("list-empty", "Looking…");
  refreshReview();
}

const isListShown = () => byId("list-pane").offsetParent !== null;

// A null id closes the open one. The address names it, so that it can be passed on.
function openEvent(id) {
  const before = eventList.openId;
  eventList.openId = id;
  detail.problem = null;
  history.replaceState(null, "", id === null ? location.pathname : `#${new URLSearchParams({ id })}`);
  showRows();
  showDetail();
  byId("detail").scrollTop = 0;
  if (isListShown() && eventList.rows.has(id ?? before)) focusRow(id ?? before);
  else if (id !== null) byId("detail-id").focus();
  if (isReviewing()) refreshDetail();
}

// Spaces around an id were pasted with it, unless an event really has them.
async function findEvent(typed) {
  const isExact = typed !== typed.trim() && (await fetchEvent(typed).then(() => true, () => false));
  openEvent(isExact ? typed : typed.trim() || null);
}

function openLinkedEvent() {
  const id = new URLSearchParams(location.hash.slice(1)).get("id");
  if (id) openEvent(id);
}

function showClassFilter() {
  const select = byId("only-class");
  for (const name of classNames.slice(select.options.length - 1)) select.add(new Option(name, name));
}

function showAccess() {
  byId("review-off").hidden = review.isOn !== false;
  byId("review").hidden = !isReviewing();
}

function takeCapabilities({ lookups, labels, labels_refusal: why }) {
  review.isOn = lookups;
  labelling.refusal = labels ? null : sentence(why ?? "this daemon takes no labels");
  if (labelling.refusal) setText("activity", labelling.refusal);
  showAccess();
}

eventList.onOpen = openEvent;
access.onChange = () => (showAccess(), refreshReview());
labelling.onChange = () => (showRows(), showDetail());
labelling.onLearned = () => (refreshDetail(), scoreAgain());
byId("filters").addEventListener("input", ({ target }) => {
  if (target.type !== "search") return applyFilters();
  clearTimeout(review.typingTimer);
  review.typingTimer = setTimeout(applyFilters, TYPING_PAUSE_MS);
});
onSubmit("filters", applyFilters);
onSubmit("search", () => findEvent(byId("search-id").value));
byId("back").addEventListener("click", () => openEvent(null));
byId("show-new").addEventListener("click", showLatest);
byId("older").addEventListener("click", () => {
  const query = eventList.older;
  readPage(query, (page) => query === eventList.older && takeOlder(page)); // or the list would have a gap
});
// A double click is one click. The second would undo another label, or press whatever the first had brought under the pointer.
byId("review").addEventListener("click", (click) => click.detail > 1 && click.stopPropagation(), { capture: true });
addEventListener("hashchange", openLinkedEvent);
