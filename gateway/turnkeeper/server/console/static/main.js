// Signing in, and starting the rest.

import { call, onFailure, token } from "./api.js";
import { startChat } from "./chat.js";
import { byId, onSubmit, show } from "./dom.js";
import { startFinding } from "./finding.js";
import { startFrame } from "./frame.js";
import { startOverview } from "./overview.js";
import { startPulse } from "./pulse.js";
import { startRetrying } from "./retrying.js";
import { startTimeline } from "./timeline.js";
import { startTranscripts } from "./transcripts.js";
import { sentence } from "./words.js";

const REFUSED = "The gateway did not accept that token.";

/** Move the token of a sign-in link out of the address bar and the history. */
function takeTokenFromLink() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!given) return false;
  history.replaceState(null, "", location.pathname);
  token.set(given);
  return true;
}

function askForToken(problem) {
  byId("gate").hidden = false;
  show(byId("sign-in-problem"), problem);
  byId("token").focus();
}

function enter() {
  if (!byId("app").hidden) return;
  byId("token").value = "";
  byId("gate").hidden = true;
  byId("app").hidden = false;
  // Loading the page again is the sure way to clear what it shows.
  addEventListener("token-refused", () => location.reload(), { once: true });
  startFrame();
  startChat();
  startOverview();
  startFinding();
  startTranscripts();
  startTimeline();
  startRetrying();
  startPulse();
}

/** Null if the gateway takes the token, and otherwise the Failure. */
const check = (bearer) => call("console/chats", { bearer }).then(() => null, onFailure((it) => it));

onSubmit("sign-in", async () => {
  const given = byId("token").value.trim();
  const failure = await check(given);
  if (failure) return askForToken(failure.status === 401 ? REFUSED : sentence(failure.message));
  token.set(given);
  enter();
});
byId("sign-out").addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});
addEventListener("hashchange", () => takeTokenFromLink() && location.reload());

takeTokenFromLink();
if (!token.get()) {
  askForToken();
} else if ((await check(token.get()))?.status === 401) {
  token.forget();
  askForToken(REFUSED);
} else {
  enter();
}
