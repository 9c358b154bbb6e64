// The classes, each with one colour for the whole page. A colour never stands without its class's name.

// Blue and orange come first, since colour-blind people tell those apart.
const HUES = [255, 50, 310, 165, 5, 105, 210, 280];
const GOLDEN_ANGLE = 137.508;

const classNames = [...SETTINGS.classes];

// A class keeps its place, and so its colour and its key, as others appear.
function classNumber(name) {
  if (!classNames.includes(name)) classNames.push(name);
  return classNames.indexOf(name);
}

function coloured(node, name) {
  const number = classNumber(name);
  node.classList.add("of-class");
  node.style.setProperty("--hue", HUES[number] ?? (number * GOLDEN_ANGLE) % 360);
  return node;
}

const classChip = (name) => Object.assign(coloured(element("bdi", "chip", name), name), { title: name });
