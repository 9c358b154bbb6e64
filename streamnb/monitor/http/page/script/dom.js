// Building the page. Whatever comes from the daemon or the user is added as a text node, never as markup.

const SETTINGS = JSON.parse(document.body.dataset.settings);

const byId = (id) => document.getElementById(id);

// A direction override would make "exe.png" of "gnp.exe", so it is spelt out. A stray isolate would end a `bdi` early.
const legible = (text) =>
  text.replace(/[\u2066-\u2069]/g, "").replace(/[\u202d\u202e]/g, (mark) => `[U+${mark.charCodeAt(0).toString(16).toUpperCase()}]`);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean).map((child) => (typeof child === "string" ? legible(child) : child)));
  return made;
}

// Users' text, which cannot turn round the words beside it.
const isolated = (text) => element("bdi", "", text);

// Only on a change, since a screen reader reads a live region again whenever it is written.
function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function setNotice(id, text) {
  byId(id).hidden = !text;
  setText(id, text ?? "");
}

const drawnFrom = new WeakMap();

// Fills a node from `build()` unless it already shows this data, so that focus and selected text survive a poll.
function redraw(node, data, build) {
  const key = JSON.stringify(data);
  if (drawnFrom.get(node) === key) return;
  drawnFrom.set(node, key);
  node.replaceChildren(...build().filter(Boolean));
}

function bar(share, className = "") {
  const made = element("div", `bar ${className}`);
  made.style.width = `${100 * share}%`;
  return made;
}

function onSubmit(id, handle) {
  byId(id)?.addEventListener("submit", (submission) => {
    submission.preventDefault();
    handle();
  });
}

// Runs `work` again and again, never twice at once, and not while the tab is hidden.
async function repeat(pauseMs, work) {
  try {
    if (!document.hidden) await work();
  } finally {
    setTimeout(repeat, pauseMs, pauseMs, work);
  }
}
