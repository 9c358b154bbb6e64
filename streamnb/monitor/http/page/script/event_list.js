// The list of events. While someone works in it, its rows stay where they are, and new events wait behind a button.

const MAX_QUICK_CLASSES = 3; // with more, a row has a button only to confirm its verdict

const eventList = { rows: new Map(), openId: null, latest: null, older: null, isExtended: false, onOpen() {} };

const isHeld = () =>
  eventList.openId !== null ||
  eventList.isExtended ||
  byId("scroller").scrollTop > 0 ||
  byId("list-pane").matches(":hover, :focus-within") ||
  matchMedia("(hover: none)").matches; // a finger gives no warning

function newRow(id) {
  const opener = element("button", "opener", inItsDirection(element("span", "excerpt")), element("span", "about"), element("span", "remarks"));
  opener.addEventListener("click", () => eventList.onOpen(id));
  return element("li", "", opener, element("span", "quick"));
}

// What the row's buttons do not show of its label.
function labelRemark(item, offered) {
  const label = labelOf(item.id);
  if (unlearned.has(item.id)) return "not yet learned";
  if (item.assumed) return `assumed ${item.label}`;
  return label === null || (offered.includes(label) && !labelling.refusal) ? "" : `labelled ${label}`;
}

function showRow(id, row, isTabStop) {
  const item = remembered.get(id);
  const verdict = item.prediction?.prediction;
  const offered = classNames.length <= MAX_QUICK_CLASSES ? classNames : classNames.filter((name) => name === verdict);
  const [excerpt, remark, failure] = [excerptOf(item.event), labelRemark(item, offered), unsavedRemark(id)];
  redraw(row.querySelector(".excerpt"), excerpt, () => [legible(excerpt)]); // an id can come again, with other content
  redraw(row.querySelector(".about"), [item.prediction], () => verdictParts(item.prediction));
  redraw(row.querySelector(".remarks"), [remark, failure], () => [
    failure && element("b", "failed", failure),
    remark && element("b", "", isolated(remark)),
    element("bdi", "id", id),
  ]);
  showChoices(row.querySelector(".quick"), id, offered);
  row.classList.toggle("open", id === eventList.openId);
  row.firstChild.ariaCurrent = id === eventList.openId ? "true" : null;
  for (const button of row.querySelectorAll("button")) button.tabIndex = isTabStop ? 0 : -1;
}

// Events that come after the last one shown are older ones, which a filter has let in.
function countNew() {
  const ids = eventList.latest?.ids ?? [];
  const last = ids.findLastIndex((id) => eventList.rows.has(id));
  const count = (last < 0 ? ids : ids.slice(0, last)).filter((id) => !eventList.rows.has(id)).length;
  return count ? `${count}${last < 0 && eventList.latest.older ? "+" : ""}` : "";
}

function showRows() {
  const { rows, openId, latest } = eventList;
  const tabStop = rows.has(openId) ? openId : rows.keys().next().value;
  for (const [id, row] of rows) showRow(id, row, id === tabStop);
  const waiting = countNew();
  setNotice("show-new", waiting && `Show ${waiting} new`);
  byId("older").hidden = !eventList.older;
  const scope = latest?.isPartial ? "of this replica; others hold the rest" : "newest first";
  setText("list-note", rows.size || latest?.isPartial ? `${counted(rows.size, "event")}${latest?.isPartial ? " " : ", "}${scope}` : "");
}

function setRows(ids) {
  const rows = new Map(ids.map((id) => [id, eventList.rows.get(id) ?? newRow(id)]));
  const shown = byId("events").children;
  if (shown.length !== rows.size || [...rows.values()].some((row, place) => row !== shown[place])) {
    byId("events").replaceChildren(...rows.values());
  }
  eventList.rows = rows;
}

function showLatest() {
  setRows(eventList.latest?.ids ?? []);
  Object.assign(eventList, { older: eventList.latest?.older, isExtended: false });
  byId("scroller").scrollTop = 0;
  showRows();
}

function takeLatest(page) {
  eventList.latest = page;
  if ((eventList.rows.size || eventList.isExtended) && isHeld()) showRows();
  else showLatest();
}

function takeOlder(page) {
  const added = page.ids.filter((id) => !eventList.rows.has(id));
  for (const id of added) byId("events").append(eventList.rows.set(id, newRow(id)).get(id));
  Object.assign(eventList, { older: page.older, isExtended: true });
  showRows();
}

function focusRow(id) {
  eventList.rows.get(id)?.firstChild.focus({ preventScroll: true });
  eventList.rows.get(id)?.scrollIntoView({ block: "nearest" });
}
