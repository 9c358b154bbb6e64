// The daemon's state in a word, and what that means for someone who works on the page.

const BEHIND_RECORDS = 100;
const BEHIND_SECONDS = 5; // of work, at the present rate
const SLOW_BY_NATURE = ["startup", "restore", "snapshot"];
const WAITED_FOR = {
  kafka: "Kafka",
  open_transaction: "another producer's open transaction",
  input: "its input",
  output: "its output",
  disk: "the disk",
  computation: "one batch to be scored",
  registry: "the schema registry",
  embedding: "the sentence model",
};

const isBehind = (summary) =>
  summary.lag_records > Math.max(BEHIND_RECORDS, BEHIND_SECONDS * summary.events_per_second);

function stateOf(summary) {
  const [cause, seconds] = Object.entries(summary.stalled_seconds).find(([each]) => !SLOW_BY_NATURE.includes(each)) ?? [];
  if (cause || !summary.healthy) {
    const what = cause ? `has waited ${duration(seconds)} for ${WAITED_FOR[cause] ?? cause}` : "has stopped working";
    return ["stalled", `The daemon ${what}. New events and labels may be held up. Its log says more.`];
  }
  if (!summary.ready) {
    return ["loading state", "The daemon is starting, or restoring its state. It scores nothing until that is done."];
  }
  if (summary.shards_loading) {
    return ["loading events", "The daemon is still loading remembered events, so some cannot be found yet."];
  }
  if (isBehind(summary)) {
    const lag = counted(summary.lag_records, "record");
    return ["behind", `The daemon is ${lag} behind. The newest events are not here yet, and labels wait their turn.`];
  }
  return ["ready", ""];
}

function showState(word, explanation) {
  setText("state", word);
  byId("state").className = word === "ready" ? "ready" : ["stalled", "not answering"].includes(word) ? "down" : "";
  setNotice("trouble", explanation);
}

function showWarnings(warnings) {
  setText("warnings-link", warnings.length ? counted(warnings.length, "warning") : "");
  redraw(byId("warnings"), warnings, () => warnings.map((text) => element("li", "", text)));
}

let answeredAt = null;

function showHealth(summary) {
  answeredAt = new Date();
  document.body.classList.remove("stale");
  showState(...stateOf(summary));
  showWarnings(summary.warnings);
}

function showSilence() {
  document.body.classList.add("stale");
  const age = answeredAt ? ` What you see is from ${moment(answeredAt)}.` : "";
  showState("not answering", `The daemon has stopped, or cannot be reached.${age}`);
}
