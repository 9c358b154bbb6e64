"use strict";
// Whatever comes from the daemon or the user is written with textContent, never as markup.

const REFRESH_MS = 1000;
const ANSWER_WITHIN_MS = 15000;
const MAX_BARS = 8;
const STATUS_NOTES = {
  warming_up: "still warming up: too few examples",
  no_evidence: "no sensor had anything to say",
  unsure: "unsure: under its threshold",
};

const byId = (id) => document.getElementById(id);
const setText = (id, text) => (byId(id).textContent = text);
const whole = (number) => Math.round(number).toLocaleString("en");
const signed = (number) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(2)}`;
const percent = (ratio) => (ratio == null ? "–" : `${(100 * ratio).toFixed(1)}%`);

function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 1) return `${(1000 * seconds).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${whole(seconds / 60)} min` : `${whole(seconds / 3600)} h`;
}

function element(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

function drawBars(id, rows, format, fullScale = Math.max(...rows.map(([, value]) => Math.abs(value)))) {
  const cells = rows.flatMap(([name, value]) => {
    const bar = element("div", value < 0 ? "bar against" : "bar");
    bar.style.width = `${(100 * Math.abs(value)) / (fullScale || 1)}%`;
    const label = Object.assign(element("bdi", "name", name), { title: name });
    return [label, bar, element("span", "value", format(value))];
  });
  byId(id).replaceChildren(...cells);
}

function drawLine(selector, values, top) {
  const points = values.map((value, index) => `${(100 * index) / (values.length - 1 || 1)},${100 - (100 * value) / top}`);
  document.querySelector(selector).setAttribute("points", points.join(" "));
}

function drawCharts(history) {
  const labelled = history.filter((moment) => moment.accuracy != null);
  drawLine("#accuracy-chart .model", labelled.map((moment) => moment.accuracy), 1);
  for (const name of ["majority", "last_label"]) {
    drawLine(`#accuracy-chart .${name}`, labelled.map((moment) => moment.baselines[name]), 1);
  }
  const rates = history.slice(1).map((moment, index) => {
    const before = history[index];
    return (moment.predictions - before.predictions) / (moment.uptime_seconds - before.uptime_seconds || 1);
  });
  drawLine("#throughput-chart .model", rates, 1.2 * Math.max(1, ...rates));
}

function showState(text) {
  Object.assign(byId("state"), { textContent: text, className: text === "ready" ? "ready" : "" });
}

function showSummary(summary) {
  showState(!summary.healthy ? "stalled" : summary.ready ? "ready" : "loading state");
  const totals = { scored: summary.predictions, learned: summary.learned, rejected: summary.rejected, drifts: summary.drifts };
  setText("totals", Object.entries(totals).map(([name, count]) => `${name} ${whole(count)}`).join(" · "));
  byId("warnings").replaceChildren(...summary.warnings.map((text) => element("li", "", text)));
  setText("accuracy", percent(summary.accuracy));
  const labels = summary.accuracy_labels;
  const real = summary.real_accuracy_labels
    ? `${percent(summary.real_accuracy)} on the latest ${whole(summary.real_accuracy_labels)} real ones`
    : "no real one has come";
  const assumed = summary.assumed ? `, assumed ones included; ${real}` : "";
  setText("accuracy-note", labels ? `on the latest ${whole(labels)} labels${assumed}` : "no label has come yet");
  for (const name of ["majority", "last_label"]) setText(name, percent(summary.baselines[name]));
  const rate = summary.events_per_second;
  setText("throughput", rate > 0 && rate < 10 ? rate.toFixed(1) : whole(rate));
  setText("lag", summary.lag_records == null ? "" : `${whole(summary.lag_records)} records behind`);
  setText("latency", duration(summary.latency_p50_seconds));
  setText("latency-p99", duration(summary.latency_p99_seconds));
  drawBars("weights", summary.weights, signed);
  const shown = summary.weights.length;
  setText("weights-note", shown < summary.sensors ? `the heaviest ${shown} of ${whole(summary.sensors)}` : "how much each one's evidence counts");
  drawCharts(summary.history);
}

async function ask(path, options = {}) {
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(ANSWER_WITHIN_MS) });
  const body = await response.json();
  if (!response.ok) throw new Error(body.detail);
  return body;
}

async function refresh() {
  if (!document.hidden) await ask("summary.json").then(showSummary, () => showState("not answering"));
  setTimeout(refresh, REFRESH_MS);
}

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
  const inputs = [...document.querySelectorAll("[data-field]")];
  const entries = inputs.map((input) => [input.dataset.field, input.value === "" ? null : readValue(input)]);
  return JSON.stringify(Object.fromEntries(entries));
}

// Γ_opt adds these up: how far each sensor moves the log-odds of the winner against the runner-up.
function evidence(answer, winner, runnerUp) {
  const log = (probability) => Math.log(Math.max(probability, Number.MIN_VALUE));
  const logOdds = (probabilities) => log(probabilities[winner]) - log(probabilities[runnerUp]);
  const prior = logOdds(answer.prior);
  const sensors = Object.entries(answer.sensors).map(([name, opinion]) => [name, logOdds(opinion) - prior]);
  sensors.sort((one, other) => Math.abs(other[1]) - Math.abs(one[1]));
  return [...sensors.slice(0, MAX_BARS), ["prior", prior]];
}

function wordChip({ token, weight }) {
  const chip = element("span", weight < 0 ? "word against" : "word");
  chip.append(element("bdi", "", token), element("small", "", signed(weight)));
  return chip;
}

function showAnswer(answer) {
  const ranked = Object.entries(answer.probabilities).sort((one, other) => other[1] - one[1]);
  const runnerUp = ranked.find(([name]) => name !== answer.prediction)?.[0];
  const notes = [answer.probability && percent(answer.probability), STATUS_NOTES[answer.status]];
  byId("verdict").replaceChildren(element("b", "", answer.prediction ?? "no class yet"), notes.filter(Boolean).join(" · "));
  byId("words").replaceChildren(...(answer.tokens ?? []).map(wordChip));
  drawBars("probabilities", ranked.slice(0, MAX_BARS), percent, 1);
  setText("evidence-title", runnerUp ? `Log-odds of ${answer.prediction} against ${runnerUp}` : "");
  drawBars("evidence", runnerUp ? evidence(answer, answer.prediction, runnerUp) : [], signed);
}

async function score(submission) {
  submission.preventDefault();
  try {
    const headers = { "Content-Type": "application/json" };
    if (byId("token")) headers.Authorization = `Bearer ${byId("token").value.trim()}`;
    showAnswer(await ask("v1/predict?explain=tokens", { method: "POST", headers, body: readEvent() }));
    setText("error", "");
    byId("answer").hidden = false;
  } catch (error) {
    setText("error", error.message);
    byId("answer").hidden = true;
  }
}

byId("try").addEventListener("submit", score);
refresh();
