// The live figures, their charts, and the sensors' weights.

const IDLE_AFTER_SECONDS = 3;

function drawLine(selector, values, top) {
  const points = values.map((value, index) => `${(100 * index) / (values.length - 1 || 1)},${100 - (100 * value) / top}`);
  document.querySelector(selector).setAttribute("points", points.join(" "));
}

function drawCharts(history) {
  const labelled = history.filter((point) => point.accuracy != null);
  drawLine("#accuracy-chart .model", labelled.map((point) => point.accuracy), 1);
  for (const name of ["majority", "last_label"]) {
    drawLine(`#accuracy-chart .${name}`, labelled.map((point) => point.baselines[name]), 1);
  }
  const rates = history.slice(1).map((point, index) => {
    const before = history[index];
    return (point.predictions - before.predictions) / (point.uptime_seconds - before.uptime_seconds || 1);
  });
  drawLine("#throughput-chart .model", rates, 1.2 * Math.max(1, ...rates));
}

function showAccuracy(summary) {
  setText("accuracy", percent(summary.accuracy));
  const labels = summary.accuracy_labels;
  const real = summary.real_accuracy_labels
    ? `${percent(summary.real_accuracy)} on ${whole(summary.real_accuracy_labels)} real ones`
    : "no real one has come";
  const assumed = summary.assumed ? `, assumed ones included; ${real}` : "";
  setText("accuracy-note", labels ? `on the latest ${counted(labels, "label")}${assumed}` : "no label has come yet");
  for (const name of ["majority", "last_label"]) setText(name, percent(summary.baselines[name]));
}

function throughputOf(summary) {
  const { events_per_second: rate, idle_seconds: idle } = summary;
  if (rate > 0 && idle < IDLE_AFTER_SECONDS) return [rate < 10 ? rate.toFixed(1) : whole(rate), "events a second"];
  const isResting = stateOf(summary)[0] === "ready";
  return [isResting ? "idle" : "waiting", idle == null ? "no event has come yet" : `last event ${duration(Math.max(1, Math.round(idle)))} ago`];
}

function showThroughput(figure, note, lag) {
  setText("throughput", figure);
  setText("throughput-note", note);
  setText("lag", lag == null ? "" : `${counted(lag, "record")} behind`);
}

function showWeights({ weights, sensors }) {
  const heaviest = Math.max(...weights.map(([, weight]) => Math.abs(weight))) || 1;
  const breakable = (name) => name.split(/(?=\.)/).flatMap((part) => [part, element("wbr", "")]);
  const row = ([name, weight]) =>
    element("li", "", element("bdi", "name", ...breakable(name)), element("span", "value", signed(weight)), bar(Math.abs(weight) / heaviest));
  redraw(byId("weights"), weights, () => weights.map(row));
  const cut = weights.length < sensors ? `: the heaviest ${weights.length} of ${whole(sensors)}` : "";
  setText("weights-note", `How much each one's evidence counts${cut}.`);
}

function showFigures(summary) {
  const totals = { scored: summary.predictions, learned: summary.learned, rejected: summary.rejected, drifts: summary.drifts };
  setText("totals", Object.entries(totals).map(([name, count]) => `${name} ${whole(count)}`).join(" · "));
  showAccuracy(summary);
  showThroughput(...throughputOf(summary), summary.lag_records);
  setText("latency", duration(summary.latency_p50_seconds));
  setText("latency-p99", duration(summary.latency_p99_seconds));
  showWeights(summary);
  drawCharts(summary.history);
}
