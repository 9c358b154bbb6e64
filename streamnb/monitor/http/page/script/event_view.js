// An event's fields, of any type: as one line for the list, and in full.

const MAX_EXCERPT_CHARACTERS = 200;
const MAX_SHOWN_CHARACTERS = 20000;
const MAX_SHOWN_NUMBERS = 4;
const MAX_UNFOLDED_PARTS = 10;

const FIELD_TYPES = new Map(SETTINGS.fields);

function valueText(value) {
  if (typeof value !== "object") return String(value);
  if (!Array.isArray(value)) return Object.entries(value).map(([key, each]) => `${key}: ${each}`).join(", ");
  if (typeof value[0] !== "number") return value.join("  ");
  const first = value.slice(0, MAX_SHOWN_NUMBERS).map((number) => Number(number.toPrecision(3))).join(", ");
  return value.length > MAX_SHOWN_NUMBERS ? `${first}, … (${value.length} numbers)` : first;
}

// A mail is remembered as two texts and several lists of tokens, of which only the sender's address is for people.
function mailParts(name, mail) {
  const address = [mail.sender ?? []].flat().find((token) => token.startsWith?.("from:"));
  const parts = Object.entries(mail).map(([part, value]) => {
    const isProse = typeof value === "string";
    return { name: part, field: `${name}.${part}`, value, isProse, isMinor: !isProse };
  });
  return [...parts, { name: "from", value: address?.slice("from:".length), isProse: false }];
}

// The values that an event has, prose first.
function partsOf(event) {
  const parts = Object.entries(event).flatMap(([name, value]) => {
    const type = FIELD_TYPES.get(name);
    return type === "email" ? mailParts(name, value ?? {}) : [{ name, field: name, value, isProse: type === "text" }];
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
  for (const { segment } of WORDS.segment(legible(clipped(text, MAX_SHOWN_CHARACTERS)))) {
    const name = classOf.get(segment.toLowerCase());
    marked.append(name === undefined ? segment : Object.assign(coloured(element("mark", "", segment), name), { title: name }));
  }
  marked.normalize();
  return marked;
}

const inItsDirection = (node) => Object.assign(node, { dir: "auto" });

function partList(parts, words) {
  const rows = parts.flatMap((part) => [
    element("dt", "", isolated(part.name)),
    inItsDirection(element("dd", "", part.isProse ? markedText(part, words) : clipped(part.text, MAX_SHOWN_CHARACTERS))),
  ]);
  return rows.length && element("dl", "", ...rows);
}

// The nodes to show at once, and the list of what is folded away, so that the verdict stays in sight.
function eventView(event, words) {
  const parts = partsOf(event);
  const hasOneText = parts.filter(({ isProse }) => isProse).length === 1;
  const lead = hasOneText && inItsDirection(element("p", "prose", markedText(parts.shift(), words)));
  const shown = parts.filter(({ isMinor }) => !isMinor).slice(0, MAX_UNFOLDED_PARTS);
  const folded = parts.filter((part) => !shown.includes(part));
  return { shown: [lead, partList(shown, words)], folded: partList(folded, words), foldedCount: folded.length };
}
