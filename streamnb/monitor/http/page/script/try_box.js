// The box in which a message is scored, and neither learned nor published.

const MAX_CHOICES = 30;
const MAX_HINTED_CHOICES = 3;

const fieldInputs = [...document.querySelectorAll("[data-field]")];
const categoryChoices = new Map(fieldInputs.filter(({ list }) => list).map((input) => [input, new Set()]));
const tryBox = { version: 0, example: null };

function readValue({ value, dataset, placeholder }) {
  if (dataset.writtenAs === "words") return value.split(/\s+/).filter(Boolean);
  if (dataset.writtenAs !== "json") return value;
  try {
    return JSON.parse(value);
  } catch {
    throw new Error(`${dataset.field} must be JSON, such as ${placeholder}`);
  }
}

function readEvent() {
  if (byId("event-json")) return byId("event-json").value;
  const entries = fieldInputs.map((input) => [input.dataset.field, input.value === "" ? null : readValue(input)]);
  return JSON.stringify(Object.fromEntries(entries));
}

// A remembered mail is only its parts, from which the mail cannot be put together again.
const canCopyEvents = ![...FIELD_TYPES.values()].includes("email");

function fillTryBox(event) {
  if (byId("event-json")) byId("event-json").value = JSON.stringify(event);
  const values = new Map(Object.entries(event));
  for (const input of fieldInputs) {
    const value = values.get(input.dataset.field) ?? "";
    const words = () => (Array.isArray(value) ? value : Object.keys(value)).join(" ");
    input.value = typeof value !== "object" ? value : input.dataset.writtenAs === "words" ? words() : JSON.stringify(value);
  }
  byId("try").querySelector("input, textarea").focus();
  score();
}

const inOrder = (values) => [...values].sort(new Intl.Collator(undefined, { numeric: true }).compare);

// The model stores a category as a hash, so the choices come from the events that this page has been shown.
function offerExamples(events) {
  for (const [input, choices] of categoryChoices) {
    for (const value of events.map((event) => event[input.dataset.field])) {
      if (typeof value === "string" && choices.size < MAX_CHOICES) choices.add(value);
    }
    const sorted = inOrder(choices);
    redraw(input.list, sorted, () => sorted.map((value) => new Option("", value)));
    const more = sorted.length > MAX_HINTED_CHOICES ? ", …" : "";
    if (sorted.length) input.placeholder = clipped(`such as ${sorted.slice(0, MAX_HINTED_CHOICES).join(", ")}${more}`, 60);
  }
  tryBox.example = events[0] ?? tryBox.example;
  byId("example").hidden = !(canCopyEvents && tryBox.example);
}

// A category that the model has not learned counts for nothing, which its points alone would not make plain.
function unknownNote({ field, value }) {
  const [, known = new Set()] = [...categoryChoices].find(([input]) => input.dataset.field === field) ?? [];
  const choices = known.size ? ["Recent events have ", isolated(clipped(inOrder(known).join(", "), 200)), "."] : [];
  return element("li", "", isolated(field), ": the model has not learned the value “", isolated(value), "”. ", ...choices);
}

// An answer that is still on its way belongs to the old text too.
function clearAnswer() {
  tryBox.version += 1;
  byId("answer").hidden = true;
  setText("error", "");
}

async function score() {
  const version = ++tryBox.version;
  try {
    const { body: answer } = await ask("v1/predict?explain=tokens", readEvent());
    if (version !== tryBox.version) return;
    if (Array.isArray(answer)) throw new Error("give one event, not a list");
    byId("verdict").replaceChildren(verdictView(answer));
    byId("unknown").replaceChildren(...(answer.reasons ?? []).filter(({ kind }) => kind === "unknown").map(unknownNote));
    redraw(byId("try-explanation"), answer, () => explanationView(answer, "Reasons"));
    setText("error", "");
    byId("answer").hidden = false;
  } catch (error) {
    if (version !== tryBox.version) return;
    clearAnswer();
    setText("error", error.message);
  }
}

function scoreAgain() {
  if (!byId("answer").hidden) score();
}

onSubmit("try", score);
byId("try").addEventListener("input", clearAnswer);
byId("example").addEventListener("click", () => fillTryBox(tryBox.example));
