// Requests to the daemon, and the token that they carry.

const ANSWER_WITHIN_MS = 15000;

const access = { isLocked: Boolean(byId("token")), onChange() {} };

class Refusal extends Error {
  constructor({ reason, detail }) {
    super(detail);
    this.reason = reason;
  }
}

// Returns the answer's JSON and headers. Whatever goes wrong is a `Refusal`.
async function request(path, { withinMs = ANSWER_WITHIN_MS, ...options }) {
  let response, body;
  try {
    response = await fetch(path, { ...options, signal: AbortSignal.timeout(withinMs) });
    body = await response.json();
  } catch {
    const detail = response ? `the answer (${response.status}) could not be read` : "the daemon is not answering";
    throw new Refusal({ reason: "no_answer", detail });
  }
  if (!response.ok) throw new Refusal({ detail: `the request was refused (${response.status})`, ...body });
  return { body, headers: response.headers };
}

// A request with the token: a POST if it has a body.
async function ask(path, body) {
  const headers = body === undefined ? {} : { "Content-Type": "application/json" };
  const token = byId("token")?.value;
  // A header cannot hold other characters, and no token has them.
  if (token) headers.Authorization = `Bearer ${token.trim().replace(/[^ -~]/g, "?")}`;
  try {
    return await request(path, { method: body === undefined ? "GET" : "POST", headers, body });
  } catch (refusal) {
    if (refusal.reason === "unauthorized" && token === byId("token")?.value) askForToken();
    throw refusal;
  }
}

function setLocked(isLocked) {
  access.isLocked = isLocked;
  byId("unlock").hidden = !isLocked;
  access.onChange();
}

function askForToken() {
  if (!byId("token")) return location.reload(); // the daemon was restarted with one
  setLocked(true);
  if (byId("token").value) {
    setText("token-note", "That token is wrong. It is the one under [http] in the daemon's config.");
    byId("token-note").classList.add("failed");
  }
  byId("token").focus();
}

onSubmit("unlock", () => setLocked(false));
