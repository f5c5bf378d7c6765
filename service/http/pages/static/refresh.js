// Keeps the page fresh without losing the reader's place, and says so when it cannot.

const EVERY_MS = 10_000;
const unreachable = document.getElementById("unreachable");
let fetchedAt = new Date();
let busy = false;

async function refresh() {
  if (busy) return;
  busy = true;
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(2 * EVERY_MS) });
    if (!reply.ok) throw new Error(`status ${reply.status}`);
    show(new DOMParser().parseFromString(await reply.text(), "text/html"));
    fetchedAt = new Date();
    unreachable.hidden = true;
  } catch {
    const time = fetchedAt.toISOString().slice(0, 19).replace("T", " ");
    const message = `This page cannot be refreshed, and is from ${time} UTC. Do not act on it. Check the service.`;
    if (unreachable.textContent !== message) unreachable.textContent = message;
    unreachable.hidden = false;
  } finally {
    busy = false;
  }
}

// Only what differs is touched, so that focus, scrolling and a selected command survive.
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  const alike = shown.cloneNode().isEqualNode(fresh.cloneNode()) && shown.childNodes.length === fresh.childNodes.length;
  if (!alike) return shown.replaceWith(fresh);
  const children = [...fresh.childNodes];
  [...shown.childNodes].forEach((child, index) => patch(child, children[index]));
}

function show(page) {
  patch(document.querySelector("main"), page.querySelector("main#main"));
  document.title = page.title;
}

setInterval(() => document.hidden || refresh(), EVERY_MS);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
