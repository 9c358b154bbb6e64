// The classes, each with one colour for the whole page. A colour never stands without its class's name.

// Blue and orange come first, since colour-blind people tell those apart.
const HUES = [255, 50, 310, 165, 5, 105, 210, 280];
const GOLDEN_ANGLE = 137.508;

// A class keeps its place, and so its key and its colour, as others appear.
const classNames = [...SETTINGS.classes]; // the model's, which a label may name
const colouredNames = [...SETTINGS.classes]; // also those that only old verdicts have

function placeIn(names, name) {
  if (!names.includes(name)) names.push(name);
  return names.indexOf(name);
}

function takeClasses(names) {
  for (const list of [classNames, colouredNames]) for (const name of names) placeIn(list, name);
}

const classKey = (name) => name.normalize("NFKC").toUpperCase().toLowerCase();
const ALIASES = new Map(SETTINGS.aliases.map(([alias, name]) => [classKey(alias), name]));

// The class that a typed name stands for, as the daemon will spell it.
function classTypedAs(typed) {
  const name = ALIASES.get(classKey(typed)) ?? typed;
  return classNames.find((each) => each === name) ?? classNames.find((each) => classKey(each) === classKey(name)) ?? name;
}

function coloured(node, name) {
  const number = placeIn(colouredNames, name);
  node.classList.add("of-class");
  node.style.setProperty("--hue", HUES[number] ?? (number * GOLDEN_ANGLE) % 360);
  return node;
}

const classChip = (name) => Object.assign(coloured(element("bdi", "chip", name), name), { title: name });
