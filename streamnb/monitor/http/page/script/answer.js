// A prediction: its verdict, and the reasons that add up to it.

const MAX_CLASS_ROWS = 5;
const STATUSES = {
  warming_up: ["warming up", "The model has too few examples so far"],
  no_evidence: ["no evidence", "The model knows nothing in this event"],
  unsure: ["unsure", "The probability is under the class's threshold"],
};

function verdictParts(answer) {
  if (answer?.prediction == null) return [element("span", "", answer ? "no class yet" : "not scored")];
  const [status, title] = STATUSES[answer.status] ?? [];
  return [
    classChip(answer.prediction),
    element("span", "probability", chance(answer.probability)),
    status && Object.assign(element("span", "badge", status), { title }),
  ];
}

const verdictView = (answer) => element("p", "verdict", ...verdictParts(answer));

function tableRow(heading, ...cells) {
  const first = Object.assign(element("th", "", heading), { scope: "row" });
  return element("tr", "", first, ...cells.map((cell) => element("td", "", cell)));
}

function table(headings, rows, lastRow) {
  const head = element("tr", "", ...headings.map((text) => element(text ? "th" : "td", "", text)));
  const foot = lastRow && element("tfoot", "", lastRow);
  return element("table", "reasons", element("thead", "", head), element("tbody", "", ...rows), foot);
}

function reasonsView({ reasons, prediction, probability }, title) {
  if (!reasons?.length) return [];
  const total = reasons.reduce((sum, { weight }) => sum + weight, 0);
  const widest = 2 * Math.max(...reasons.map(({ weight }) => Math.abs(weight))) || 1;
  const isNil = (weight) => Math.abs(weight) < 0.005;
  const rows = reasons.filter(({ kind, weight }) => kind !== "rest" || !isNil(weight)).map(({ text, favours, weight }) => {
    if (isNil(weight)) return tableRow(isolated(text), "", "", "0.00");
    const drawn = coloured(bar(Math.abs(weight) / widest, weight < 0 ? "against" : ""), favours);
    return tableRow(isolated(text), classChip(favours), element("div", "axis", drawn), signed(weight));
  });
  return [
    table([title, "Favours", "", "Points"], rows, tableRow("All together", classChip(prediction), chance(probability), signed(total))),
    element("p", "note", "Points count for or against ", isolated(prediction), ". Zero is an even chance, and each 0.7 doubles the odds."),
  ];
}

// With two classes, the verdict says it all.
function probabilitiesView({ probabilities }) {
  const ranked = Object.entries(probabilities).sort((one, other) => other[1] - one[1]);
  const row = ([name, each]) => tableRow(classChip(name), "", coloured(bar(each), name), chance(each));
  return ranked.length > 2 && table(["Likeliest classes", "", "", "Chance"], ranked.slice(0, MAX_CLASS_ROWS).map(row));
}

const explanationView = (answer, title) => [...reasonsView(answer, title), probabilitiesView(answer)];
