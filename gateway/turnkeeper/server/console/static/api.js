// Calls to the gateway, and the token that they carry.

const DEADLINE = 6000;
const HIDDEN_PAUSE = 3000;

/** The gateway's refusal or, with status 0, its silence. */
export class Failure extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may succeed later. */
  get passing() {
    return [0, 401, 408, 429].includes(this.status) || this.status >= 500;
  }
}

/** Kept for the life of the tab. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

/** The JSON of the answer, a Blob if it is a file, or null if it is empty. Throws a Failure. */
export async function call(path, { query, body, bearer = token.get(), deadline = DEADLINE } = {}) {
  // A header holds bytes, and the gateway compares them with the token's UTF-8.
  const credentials = String.fromCharCode(...new TextEncoder().encode(bearer));
  let response, data;
  try {
    response = await fetch(query ? `${path}?${new URLSearchParams(query)}` : path, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${credentials}`, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.timeout(deadline),
    });
    const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
    data = response.status === 204 ? null : await (isJson ? response.json() : response.blob());
  } catch {
    throw new Failure(navigator.onLine ? "the gateway is not answering" : "this browser is offline");
  }
  // Health is a report even when its status is 503.
  if (response.ok || data?.causes) return data;
  if (response.status === 401) dispatchEvent(new Event("token-refused"));
  // The page does the sending again.
  const reason = data?.error?.replace(/; send (this|it) again$/, "");
  throw new Failure(reason ?? `the answer was HTTP ${response.status}`, response.status);
}

/** For `.catch`: a Failure goes to `handler`, and any other error stays one. */
export const onFailure = (handler = () => {}) => (error) => {
  if (!(error instanceof Failure)) throw error;
  return handler(error);
};

/** Run `step` again and again, never two at once. Returns a function that skips the next pause. */
export function repeat(pause, step) {
  let timer = null;
  let hurried = false;
  async function run() {
    timer = null;
    hurried = false;
    const began = performance.now();
    try {
      await step().catch(onFailure());
    } finally {
      // What is dear for the gateway is asked for less often.
      const dear = Math.min(performance.now() - began, HIDDEN_PAUSE);
      timer = setTimeout(run, hurried ? 0 : Math.max(document.hidden ? HIDDEN_PAUSE : dear, pause));
    }
  }
  function hurry() {
    hurried = true;
    if (timer === null) return;
    clearTimeout(timer);
    run();
  }
  document.addEventListener("visibilitychange", hurry);
  timer = setTimeout(run);
  return hurry;
}
