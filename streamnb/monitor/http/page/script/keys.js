// The keyboard's shortcuts. They work in the review card, or while nothing else has the focus.

function openNeighbour(step) {
  const ids = [...eventList.rows.keys()];
  const place = ids.indexOf(eventList.openId);
  const id = ids[place < 0 ? 0 : place + step];
  if (id !== undefined) openEvent(id);
}

const SHORTCUTS = new Map([
  ["j", () => openNeighbour(1)],
  ["k", () => openNeighbour(-1)],
  ["u", undo],
  ["n", showLatest],
  ["/", () => byId("search-id").select()],
  ["Escape", () => openEvent(null)],
]);
const ARROWS = new Map([["ArrowDown", "j"], ["ArrowUp", "k"]]);

function actionOf({ key, target, repeat: isHeldDown }) {
  const name = LABEL_KEYS.includes(key) ? classNames[LABEL_KEYS.indexOf(key)] : undefined;
  if (isHeldDown && (name !== undefined || key === "u")) return undefined;
  if (name !== undefined && openItem()) return () => setLabel(eventList.openId, name);
  return SHORTCUTS.get(target.closest("#events") ? (ARROWS.get(key) ?? key) : key);
}

document.addEventListener("keydown", (press) => {
  const { target } = press;
  const isTyping = target.matches("input:not([type=checkbox]), textarea, select");
  if (isTyping && press.key === "Escape" && !press.isComposing && target.closest("#review")) target.blur();
  const isInReach = target === document.body || target.closest("#review");
  if (!isReviewing() || isTyping || !isInReach || press.ctrlKey || press.metaKey || press.altKey) return;
  const action = actionOf(press);
  if (!action) return;
  press.preventDefault();
  action();
});
