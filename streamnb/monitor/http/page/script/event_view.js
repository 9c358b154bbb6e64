// An event's fields, of any type: as one line for the list, and in full.

const MAX_EXCERPT_CHARACTERS = 200;
const MAX_SHOWN_CHARACTERS = 20000;
const MAX_SHOWN_NUMBERS = 4;

const FIELD_TYPES = new Map(SETTINGS.fields);

function valueText(value) {
  if (typeof value !== "object") return String(value);
  if (!Array.isArray(value)) return Object.entries(value).map(([key, each]) => `${key}: ${each}`).join(", ");
  if (typeof value[0] !== "number") return value.join("  ");
  const first = value.slice(0, MAX_SHOWN_NUMBERS).map((number) => Number(number.toPrecision(3))).join(", ");
  return value.length > MAX_SHOWN_NUMBERS ? `${first}, … (${value.length} numbers)` : first;
}

// The values that an event has, prose first. A mail is its parts.
function partsOf(event) {
  const parts = Object.entries(event).flatMap(([name, value]) => {
    const type = FIELD_TYPES.get(name);
    if (type !== "email") return [{ name, field: name, value, isProse: type === "text" }];
    return Object.entries(value ?? {}).map(([part, each]) => (
      { name: part, field: `${name}.${part}`, value: each, isProse: typeof each === "string" }
    ));
  });
  const written = parts.map(({ value, ...part }) => ({ ...part, text: value == null ? "" : valueText(value) }));
  return written.filter(({ text }) => text.trim()).sort((one, other) => other.isProse - one.isProse);
}

function excerptOf(event) {
  const parts = partsOf(event);
  const prose = parts.filter(({ isProse }) => isProse).map(({ text }) => text);
  const line = prose.length ? prose.join(" — ") : parts.map(({ name, text }) => `${name} ${text}`).join(" · ");
  return clipped(line.trim(), MAX_EXCERPT_CHARACTERS) || "(empty)";
}

// The reasons that name a word, as [field, word, class].
const wordsOf = (answer) =>
  (answer?.reasons ?? []).filter(({ kind }) => kind === "word").map(({ field, value, favours }) => [field, value.toLowerCase(), favours]).sort();

const WORDS = new Intl.Segmenter(undefined, { granularity: "word" });

// The text, with the words among the reasons marked in their classes' colours.
function markedText({ field, text }, words) {
  const classOf = new Map(words.filter(([each]) => each === field).map(([, word, name]) => [word, name]));
  const marked = element("span", "");
  for (const { segment } of WORDS.segment(clipped(text, MAX_SHOWN_CHARACTERS))) {
    const name = classOf.get(segment.toLowerCase());
    marked.append(name === undefined ? segment : Object.assign(coloured(element("mark", "", segment), name), { title: name }));
  }
  marked.normalize();
  return marked;
}

function eventView(event, words) {
  const parts = partsOf(event);
  const inItsDirection = (node) => Object.assign(node, { dir: "auto" });
  const hasOneText = parts.filter(({ isProse }) => isProse).length === 1;
  const lead = hasOneText && inItsDirection(element("p", "prose", markedText(parts.shift(), words)));
  const rows = parts.flatMap((part) => [
    element("dt", "", isolated(part.name)),
    inItsDirection(element("dd", "", part.isProse ? markedText(part, words) : clipped(part.text, MAX_SHOWN_CHARACTERS))),
  ]);
  return [lead, rows.length && element("dl", "", ...rows)];
}
