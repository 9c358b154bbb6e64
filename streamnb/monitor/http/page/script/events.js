// Reading remembered events, and the freshest copy of each one that is on the page.

const remembered = new Map();

// Answers can overtake each other, so an event is replaced only by one that was asked for later.
function keep(item, askedAt) {
  const kept = remembered.get(item.id);
  if (!(kept?.askedAt > askedAt)) remembered.set(item.id, { ...kept, ...item, askedAt });
}

function forgetAllBut(ids) {
  for (const id of remembered.keys()) if (!ids.has(id)) remembered.delete(id);
}

// An event as it would be sent again: its fields, and its tenant.
const asSent = ({ event, tenant }) => (tenant == null ? event : { [SETTINGS.tenantKey]: tenant, ...event });

// One event, with today's explanation.
async function fetchEvent(id) {
  const askedAt = performance.now();
  const { body } = await ask(`v1/events/?${new URLSearchParams({ id })}`);
  keep(body, askedAt);
  return body;
}

// A page of the latest events: their ids, the query for the next page, and whether other replicas hold more.
async function fetchEvents(query) {
  const askedAt = performance.now();
  const { body, headers } = await ask(`v1/events?${query}`);
  for (const item of body) keep(item, askedAt);
  const [own, all] = (headers.get("Streamnb-Shards") ?? "").split("/").map(Number);
  const older = headers.get("Link")?.match(/\?([^>]*)>/)?.[1];
  return { ids: [...new Set(body.map(({ id }) => id))], older, isPartial: own < all };
}

function whyMissing(refusal) {
  if (refusal.reason === "other_replica") {
    return "This id belongs to another replica, or to a share that this one is still loading. Look for it on the other replicas' pages.";
  }
  if (refusal.reason === "not_ready") return "Events can be shown once the daemon has loaded its state.";
  if (refusal.reason !== "unknown_event") return sentence(refusal.message);
  return `No event with this id is remembered. It has not come yet, or has left the window: events are kept for up to ${duration(SETTINGS.windowSeconds)}.`;
}
