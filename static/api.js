// The API from the browser, with patience for dropped connections and for a login that ends.

const STALL_MS = 60_000;
// Statuses that may pass. 0 is a failed connection, and 460 a chunk that was damaged on its way.
export const PASSING = new Set([0, 408, 429, 460, 500, 502, 503, 504]);

export class Refusal extends Error {
  constructor(message, { fields, kind } = {}) {
    super(message);
    Object.assign(this, { fields, kind });
  }
}

export function refusal({ status, response }) {
  if (status === 404) return new Refusal("The upload has expired or was discarded. Send the file again.");
  return new Refusal(response?.detail ?? `The server answered with status ${status}.`, response ?? {});
}

// Read for each request, as signing in from another tab changes it.
const csrfToken = () => document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";

export class Api {
  // `signal` cancels. `say` shows a text, and `showSignIn` shows or hides the way to sign in.
  constructor({ root, user, signal, say, showSignIn }) {
    Object.assign(this, { root, user, signal, say, showSignIn });
  }

  async pause(milliseconds) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    this.signal.throwIfAborted();
  }

  // XMLHttpRequest, as fetch reports no upload progress.
  async request(method, path, { headers = {}, json, body = JSON.stringify(json), onProgress } = {}) {
    this.signal.throwIfAborted();
    const xhr = new XMLHttpRequest();
    const abort = () => xhr.abort();
    let watchdog = setTimeout(abort, STALL_MS);
    xhr.open(method, this.root + path);
    xhr.responseType = "json";
    const always = { "X-CSRFToken": csrfToken(), "Tus-Resumable": "1.0.0" };
    for (const header of Object.entries({ ...always, ...headers })) xhr.setRequestHeader(...header);
    xhr.upload.onprogress = (event) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(abort, STALL_MS);
      onProgress?.(event.loaded);
    };
    this.signal.addEventListener("abort", abort);
    await new Promise((resolve) => {
      xhr.onloadend = resolve;
      xhr.send(body);
    });
    clearTimeout(watchdog);
    this.signal.removeEventListener("abort", abort);
    this.signal.throwIfAborted();
    return xhr;
  }

  async persist(...args) {
    for (let wait = 500; ; wait = Math.min(2 * wait, 8000)) {
      const answer = await this.request(...args);
      if (answer.status >= 200 && answer.status < 300) return answer;
      if (answer.status === 401) {
        await this.waitForUser();
      } else if (PASSING.has(answer.status)) {
        this.say("The server is not answering. Still trying; nothing is lost.");
        await this.pause(wait);
      } else {
        throw refusal(answer);
      }
    }
  }

  // For the user whom this page was made for: anyone else would send it for their own team.
  async waitForUser() {
    try {
      for (;;) {
        const { status, response } = await this.request("GET", "me");
        if (response?.username === this.user || PASSING.has(status)) return;
        this.showSignIn(true);
        await this.pause(1500);
      }
    } finally {
      this.showSignIn(false);
    }
  }
}
