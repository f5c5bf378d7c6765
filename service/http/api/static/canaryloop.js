// Sends one session's thumbs, corrections and copies to canaryloop. It has no dependencies. MIT licence.
//
//   const feedback = canaryloop({url: "https://canaryloop.example.com", token: fetchToken});
//   feedback.thumbsDown(turnId);
//
// `token` is a token from your back end, or a function that gives a fresh one. A copy from within an element of `root`
// that has `data-canaryloop-turn` is sent by itself. No call throws: `onError` is told of whatever is lost.
globalThis.canaryloop = function ({url = "", token: source, root = document, onError = console.warn} = {}) {
  const MOST_WAITING = 200, MOST_A_REQUEST = 50, LONGEST_TEXT = 8000;
  // A closing page may have 64 KiB under way, and an ordinary request may be part of that.
  const REQUEST_BYTES = 30000;
  const REQUEST_MS = 15000, FIRST_BACKOFF_MS = 500, LONGEST_BACKOFF_MS = 30000, CLOCK_JUMP_MS = 1000;
  // A device's clock may gain this share. A time ahead of the service's would be cut to that of its arrival.
  const MOST_DRIFT = 1e-4;

  const address = String(url).replace(/\/+$/, "") + "/v1/browser/events";
  const renewable = typeof source === "function";
  const listening = new AbortController();
  let waiting = [], sending = false, leaving = false, closed = false;
  let token = renewable ? null : source, session, renewal, renewing;
  // What the service's clock, the device's and performance.now() said at the last reply.
  let clock = null, lastTime = 0, lastAgeSent = 0;

  function report(message) {
    try {
      onError(`canaryloop: ${message}`);
    } catch {}
  }

  function claimsOf(text) {
    try {
      return JSON.parse(atob(text.split(".")[1].replace(/-/g, "+").replace(/_/g, "/")));
    } catch {
      throw new Error("The token function gave something that is not a token.");
    }
  }

  // Renewed ahead of need, since a page that is closing cannot wait for a token.
  function renew() {
    renewing ??= (async () => {
      const late = pause(REQUEST_MS).then(() => Promise.reject(new Error("The token function gave no answer.")));
      const fresh = String(await Promise.race([source(), late])).trim(), claims = claimsOf(fresh);
      session ??= claims.session_id;
      if (claims.session_id !== session) throw new Error("The new token is for another session.");
      token = fresh;
      clearTimeout(renewal);
      const seconds = Math.max(claims.exp - claims.iat || 600, 10);
      if (!closed) renewal = setTimeout(() => renew().then(prepareClock, () => {}), seconds * 500);
    })().finally(() => (renewing = null));
    return renewing;
  }

  function pause(milliseconds) {
    return new Promise((resolve) => setTimeout(resolve, milliseconds));
  }

  // The device's clock may be wrong, so it only tells of a sleep, during which performance.now() stands still.
  function knowsClock() {
    return clock !== null && Math.abs(Date.now() - clock.device - (performance.now() - clock.page)) < CLOCK_JUMP_MS;
  }

  // Asked ahead of need too. An age counts from a request's arrival, so it cannot order votes in different requests.
  function prepareClock() {
    if (token && !closed && !sending && !knowsClock()) post([]).catch(() => {});
  }

  // An event keeps the first time that it is given, so a retry or a request that is overtaken changes nothing.
  function stampWaiting() {
    if (!knowsClock()) return;
    for (const event of waiting) {
      const time = clock.service + (event.at - clock.page) * (1 - MOST_DRIFT);
      event.time ??= lastTime = Math.max(time, event.earliest, lastTime + 0.01);
    }
  }

  function asSent(event) {
    const when = event.time === undefined ? {age_ms: performance.now() - event.at} : {time: event.time};
    return {...event.fields, ...when};
  }

  function firstThatFit(events, room) {
    return events.slice(0, MOST_A_REQUEST).filter((event, index) => (room -= event.bytes) >= 0 || index === 0);
  }

  async function post(events) {
    const sent = {device: Date.now(), page: performance.now()};
    if (events.length) stampWaiting();
    if (events.some((event) => event.time === undefined)) lastAgeSent = sent.page;
    // Plain text needs no preflight, and keepalive outlives the page.
    const response = await fetch(address, {
      method: "POST",
      body: JSON.stringify({token, events: events.map(asSent)}),
      credentials: "omit",
      keepalive: true,
      signal: AbortSignal.timeout(REQUEST_MS),
    });
    const reply = await response.json().catch(() => ({}));
    if (!Array.isArray(reply.rejected)) {
      const error = new Error(reply.detail ?? `${address} answered ${response.status}.`);
      throw Object.assign(error, {status: response.status, wait: response.headers.get("Retry-After") * 1000 || 0});
    }
    // A reply dates events early by the time until it is read. That is long on a page that was frozen or asleep, and
    // a reply from before an age was sent could put the next vote before that one.
    if (Math.abs(Date.now() - sent.device) < REQUEST_MS && sent.page >= lastAgeSent) {
      clock = {service: reply.now, device: Date.now(), page: performance.now()};
    }
    const unsettled = events.map((event) => waiting.includes(event));
    waiting = waiting.filter((event) => !events.includes(event));
    for (const {index, reason} of reply.rejected) if (unsettled[index]) report(`An event was refused. ${reason}`);
  }

  async function sendAll() {
    if (sending) return;
    sending = true;
    let backoff = 0, renewed = false, asked = false;
    while (waiting.length) {
      try {
        if (!token && renewable) await renew();
        // Asking first also keeps a closing page from spending its 64 KiB on what sendAtOnce has sent.
        if (!asked) await post([]);
        asked = true;
        if (!knowsClock()) await post([]);
        if (waiting.length) await post(firstThatFit(waiting, REQUEST_BYTES));
        backoff = 0;
        renewed = false;
      } catch (error) {
        if (error?.status === 401 && renewable && !renewed) {
          token = null;
          renewed = true;
        } else if ([401, 413, 422].includes(error?.status) || (closed && backoff >= LONGEST_BACKOFF_MS)) {
          report(`${waiting.splice(0).length} event(s) were dropped. ${error?.message}`);
        } else {
          if (!backoff) report(`Events are kept, to be sent again. ${error?.message}`);
          backoff = Math.min(backoff * 2 || FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS);
          await pause(Math.max(error?.wait || 0, backoff * (0.5 + Math.random() / 2)));
        }
      }
    }
    sending = false;
  }

  // The page may never run again, so whatever waits goes now, even if it is already under way.
  function sendAtOnce() {
    let rest = waiting.filter((event) => !event.hurried);
    while (token && rest.length) {
      const events = firstThatFit(rest, REQUEST_BYTES);
      rest = rest.slice(events.length);
      for (const event of events) event.hurried = true;
      post(events).catch(() => events.forEach((event) => (event.hurried = false)));
    }
  }

  function add(kind, turnId, text) {
    try {
      if (closed) throw new Error("It came after close().");
      if (waiting.length >= MOST_WAITING) throw new Error("Too many are waiting.");
      const fields = {kind: String(kind)};
      if (turnId != null) fields.turn_id = String(turnId);
      if (text != null) fields.text = String(text);
      if (fields.text?.length > LONGEST_TEXT) fields.text = fields.text.slice(0, LONGEST_TEXT - 7) + "… [cut]";
      const bytes = new Blob([JSON.stringify(fields)]).size + 40;
      waiting.push({fields, bytes, at: performance.now(), earliest: clock?.service ?? 0});
      if (leaving || document.visibilityState === "hidden") sendAtOnce();
      sendAll();
    } catch (error) {
      report(`An event was dropped. ${error?.message}`);
    }
  }

  function noticeCopy() {
    const selection = getSelection();
    if (!selection || selection.isCollapsed) return;
    for (const answer of root.querySelectorAll("[data-canaryloop-turn]")) {
      // Selecting a whole paragraph also touches the next element, with none of its text.
      const part = selection.getRangeAt(0).cloneRange(), whole = new Range();
      whole.selectNodeContents(answer);
      if (!part.intersectsNode(answer)) continue;
      if (part.compareBoundaryPoints(Range.START_TO_START, whole) < 0) part.setStart(answer, 0);
      if (part.compareBoundaryPoints(Range.END_TO_END, whole) > 0) part.setEnd(answer, answer.childNodes.length);
      if (part.toString().trim()) add("copy", answer.dataset.canaryloopTurn);
    }
  }

  const options = {signal: listening.signal, capture: true};
  document.addEventListener("copy", noticeCopy, options);
  document.addEventListener("visibilitychange", () => document.visibilityState === "hidden" && sendAtOnce(), options);
  addEventListener("pagehide", () => ((leaving = true), sendAtOnce()), options);
  addEventListener("pageshow", () => (leaving = false), options);
  if (renewable) renew().then(prepareClock, (error) => report(`There is no token yet. ${error?.message}`));
  else prepareClock();

  return {
    thumbsUp: (turnId, text) => add("thumbs_up", turnId, text),
    thumbsDown: (turnId, text) => add("thumbs_down", turnId, text),
    retract: (turnId) => add("retract", turnId),
    correct: (turnId, text) => add("correction", turnId, text),
    copy: (turnId) => add("copy", turnId),
    signal: (kind, turnId, text) => add(kind, turnId, text),
    // For a page that goes on to another session.
    close() {
      closed = true;
      listening.abort();
      clearTimeout(renewal);
      sendAtOnce();
    },
  };
};
