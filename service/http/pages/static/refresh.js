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
    if (reply.ok) {
      show(new DOMParser().parseFromString(await reply.text(), "text/html"));
      fetchedAt = new Date();
      unreachable.hidden = true;
    } else {
      warn(reply.status);
    }
  } catch {
    warn();
  } finally {
    busy = false;
  }
}

function warn(status) {
  const age = `is from ${fetchedAt.toISOString().slice(0, 19).replace("T", " ")} UTC`;
  const message = {
    401: `Your sign-in has ended, and this page ${age}. `,
    403: `You may no longer see this page, which ${age}. `,
    429: `This address sends too many requests, so this page ${age}. It will try again.`,
  }[status] ?? `This page cannot be refreshed, and ${age}. Do not act on it. Check the service.`;
  if (!unreachable.textContent.startsWith(message)) {
    unreachable.textContent = message;
    if (status === 401 || status === 403) {
      const href = `/sign-in?${new URLSearchParams({ then: location.pathname + location.search })}`;
      unreachable.append(Object.assign(document.createElement("a"), { href, textContent: "Sign in again" }));
    }
  }
  unreachable.className = `notice ${[401, 403, 429].includes(status) ? "warn" : "bad"}`;
  unreachable.hidden = false;
}

// Only what differs is touched, so that focus, scrolling and a selected command survive.
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  // A link to sessions moves with its span of time.
  if (shown.nodeName === "A" && fresh.nodeName === "A") shown.setAttribute("href", fresh.getAttribute("href"));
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
