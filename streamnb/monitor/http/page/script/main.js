// The polls that keep the page fresh.

const SUMMARY_EVERY_MS = 1000;
const SUMMARY_WITHIN_MS = 5000; // past this, the figures no longer pass for live
const EVENTS_EVERY_MS = 2000;
const LABELS_EVERY_MS = 500;

let isConnected = false;

async function refreshSummary() {
  const read = async (path) => (await request(path, { withinMs: SUMMARY_WITHIN_MS })).body;
  let summary, capabilities;
  try {
    summary = await read("summary.json");
    capabilities = isConnected ? null : await read("capabilities.json"); // a daemon that is back may have another config
  } catch {
    isConnected = false;
    showSilence();
    showThroughput("–", "not known", null);
    return;
  }
  isConnected = true;
  takeClasses(summary.classes);
  labelling.learns = summary.learns;
  showClassFilter();
  showHealth(summary);
  showFigures(summary);
  if (capabilities) {
    takeCapabilities(capabilities);
    refreshReview();
  }
}

openLinkedEvent();
repeat(SUMMARY_EVERY_MS, refreshSummary);
repeat(EVENTS_EVERY_MS, refreshReview);
repeat(LABELS_EVERY_MS, followLabels);
