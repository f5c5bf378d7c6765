// Keys for the review pages. An element names its key in data-key, and every form works without this file.

// A decision is taken only from someone who has had the page before them this long, with no deciding key pressed.
const SEEN_MS = 400;
const TYPED = "canaryloop-typed";

const form = document.querySelector("#review");
const help = document.querySelector("#keys");
const all = (selector) => [...document.querySelectorAll(selector)];
const isField = (element) => element.matches("textarea, select, input:not([type=checkbox], [type=radio])");
const decides = (element) => element.matches(".decisions button, [data-undoes]");

let sent = false;
let timer;

function waitToBeSeen() {
  clearTimeout(timer);
  document.body.removeAttribute("data-ready");
  if (!document.hidden) timer = setTimeout(() => document.body.toggleAttribute("data-ready", !sent), SEEN_MS);
}

function show(element) {
  element.focus({ preventScroll: true });
  const roomy = element.offsetHeight < innerHeight * 0.6;
  element.scrollIntoView({ block: element.matches("a") ? "nearest" : roomy ? "center" : "start" });
}

function step(by) {
  const stops = all("[data-stop]");
  const from = stops.indexOf(document.activeElement.closest("[data-stop]") ?? document.querySelector("#failing"));
  if (stops[from + by]) show(stops[from + by]);
}

function toggleAll(elements, property) {
  const on = elements.some((element) => !element[property]);
  for (const element of elements) element[property] = on;
}

// The letters that follow must land in a text. In the list of types they would pick one, and be lost.
function writeExpectation() {
  const shownField = () => all(".expectation textarea").find((field) => field.offsetParent);
  if (!shownField()) form.elements.expected_type.value = "rubric";
  shownField().focus();
}

const COMMANDS = {
  j: () => step(1),
  k: () => step(-1),
  f: () => all("#failing").forEach(show),
  o: () => toggleAll(all(".conversation details"), "open"),
  n: () => form?.elements.note.focus(),
  e: () => form && writeExpectation(),
  m: () => document.querySelector(".tool-choices :checked")?.focus(),
};

function onKey(event) {
  // Safari ends a composition before its last keydown, which then has only the code 229 to show for it.
  if (event.isComposing || event.keyCode === 229 || event.ctrlKey || event.metaKey || event.altKey) return;
  if (isField(event.target)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const key = event.key.toLowerCase().replace("？", "?");
  if (help.matches(":popover-open") && key !== "?") return;
  const target = all("[data-key]").find((element) => element.dataset.key === key);
  if (event.repeat && (target || key === "enter") && !COMMANDS[key]) {
    event.preventDefault();
    if (!sent) waitToBeSeen();
  } else if (COMMANDS[key]) {
    event.preventDefault();
    COMMANDS[key]();
  } else if (target) {
    event.preventDefault();
    target.click();
  }
}

// Keys end in a click too, so this also stops the second half of a double click.
function onClick(event) {
  const pressed = event.target.closest("a, button");
  if (!pressed) return;
  if (pressed.matches("[data-tick-all]")) toggleAll(all("[name=variation]"), "checked");
  if (!decides(pressed)) return;
  if (document.body.hasAttribute("data-ready")) {
    sent = true;
    keepTyped(pressed);
    // If the request is stopped, the same page is still here and must take keys again.
    setTimeout(reset, 10_000);
  } else {
    event.preventDefault();
  }
  waitToBeSeen();
}

// A review stores only valid fields of the chosen type, and a skip stores none. This brings back the rest.
function keepTyped(pressed) {
  const kept = JSON.parse(sessionStorage.getItem(TYPED)) ?? {};
  const undone = pressed.matches("[data-undoes]");
  const typed = undone ? { ...kept, undone } : { address: form.dataset.address, fields: [...new FormData(form)] };
  sessionStorage.setItem(TYPED, JSON.stringify(typed));
}

function restoreTyped() {
  const kept = JSON.parse(sessionStorage.getItem(TYPED));
  if (!kept?.undone || kept.address !== form.dataset.address) return;
  sessionStorage.removeItem(TYPED);
  const fields = new URLSearchParams(kept.fields);
  for (const field of form.querySelectorAll("[name]:not([type=hidden])")) {
    if (isField(field)) field.value = fields.get(field.name) ?? field.value;
    else field.checked = fields.getAll(field.name).includes(field.value);
  }
}

function reset() {
  sent = false;
  waitToBeSeen();
}

document.addEventListener("keydown", onKey);
document.addEventListener("click", onClick);
document.addEventListener("visibilitychange", waitToBeSeen);
addEventListener("pageshow", reset);
if (form) {
  // Reloading then reads this conversation again, and never sends a form again.
  history.replaceState(null, "", form.dataset.address);
  restoreTyped();
}
all("#failing[autofocus]").forEach(show);
