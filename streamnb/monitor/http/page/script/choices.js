// The buttons that label an event, one for a class.

function choiceButton(id, name, key) {
  const hint = key && Object.assign(element("kbd", "", key), { ariaHidden: "true" });
  const button = coloured(element("button", "choice", isolated(name), hint), name);
  button.addEventListener("click", () => setLabel(id, name));
  return Object.assign(button, { value: name, title: `Label as ${name}`, ariaLabel: `Label as ${name}`, ariaKeyShortcuts: key ?? null });
}

function showChoices(node, id, names, keys = "") {
  const offered = labelling.refusal ? [] : names;
  redraw(node, [id, offered], () => offered.map((name, place) => choiceButton(id, name, keys[place])));
  node.classList.toggle("waiting", unlearned.has(id));
  for (const button of node.children) button.ariaPressed = String(button.value === labelOf(id));
}
