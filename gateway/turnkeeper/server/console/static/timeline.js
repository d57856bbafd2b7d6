// The sheet that shows one message: where it stands, what it cost, and its timeline.

import { onFailure, repeat } from "./api.js";
import { byId, copy, facts, h, show } from "./dom.js";
import {
  actions, badge, findMessages, isChange, quoteWords, senderOf, standingOf, timelineOf, toneOf, wordsOf,
} from "./messages.js";
import { address, focusView, go, here } from "./place.js";
import { transcriptOf } from "./transcripts.js";
import { age, capitalised, duration, fullDate, moment, number, sentence, withCode } from "./words.js";

const PAUSE = 1000;
const MOST_STEPS = 200;
const TONES = { interrupted: "bad", agent_error: "bad", send_failed: "bad", recovered: "active" };

export function startTimeline() {
  const sheet = byId("sheet");

  const hurry = repeat(PAUSE, async () => {
    const q = here().message;
    if (!q) return;
    const page = await findMessages({ q, limit: 1 }).catch(
      onFailure((failure) => show(byId("sheet-problem"), sentence(failure.message))),
    );
    if (!page || q !== here().message) return;
    const none = h("p", {}, "This message is not stored. It may have expired.");
    show(byId("sheet-problem"));
    show(byId("sheet-body"), page.items.length ? timeline(page.items[0]) : none);
  });

  function arrive() {
    show(byId("sheet-body"));
    if (!here().message) return sheet.close();
    if (!sheet.open) sheet.showModal();
    hurry();
  }

  addEventListener("hashchange", arrive);
  addEventListener("acted", hurry);
  byId("close").addEventListener("click", () => sheet.close());
  byId("copy-link").addEventListener("click", () => copy(location.href));
  sheet.addEventListener("close", () => {
    if (sheet.open) return;
    if (here().message) go({ ...here(), message: null });
    focusView();
  });
  arrive();
}

function timeline(message) {
  const known = {
    Received: fullDate(message.received_at),
    Adapter: message.adapter,
    Chat: h("a", { href: transcriptOf(message) }, message.chat),
    Thread: message.thread,
    From: h("a", { href: address({ view: "messages", q: `user:${message.user}` }) }, senderOf(message)),
    Message: message.message_id,
    Files: message.attachments.join(", "),
    "First read": message.edited_text !== null && message.text,
    Changes: message.about && h("a", { href: timelineOf(message.about) }, "Its message"),
    "Repeats ignored": message.duplicates,
  };
  const entries = message.timeline.map((each) => (isChange(message) ? { ...each, outcome: null } : each));
  return h(
    "article",
    { "data-key": message.key },
    h(
      "div",
      { class: "standing" },
      badge(standingOf(message)),
      h("span", { class: "quiet" }, withCode(message.explanation ?? "")),
      actions(message),
    ),
    message.waiting && wait(message.waiting),
    h("blockquote", { class: "said", dir: "auto" }, wordsOf(message)),
    message.quoted.map(quotation),
    facts(known),
    message.tokens && cost(message.tokens),
    h("ol", { class: "steps" }, entries.map((each) => step(each, message.received_at))),
    message.steps.length > 0 && agentSteps(message),
  );
}

function wait({ summary, tools, last_sign_at: lastSign, deadline, next_try_at: nextTry, behind }) {
  const ahead = (at) => at && `${moment(at)}, in ${duration(Math.max(at - Date.now() / 1000, 1))}`;
  return h(
    "section",
    { class: "wait", "data-key": "wait", "aria-label": "What it waits for" },
    h("p", {}, sentence(summary)),
    facts({
      Tools: tools.join(", "),
      "Last sign of life": lastSign && `${age(lastSign)} ago`,
      "Next try": ahead(nextTry),
      Deadline: ahead(deadline),
      Behind: behind && h("a", { href: timelineOf(behind) }, "The message that holds it up"),
    }),
  );
}

function cost(tokens) {
  const row = (name, { input, output }) =>
    h("tr", {}, h("th", { scope: "row" }, name), [input, output].map((it) => h("td", {}, number(it))));
  const named = (each) => row(`Attempt ${each.attempt}${each.is_repeat ? ", a repeat" : ""}`, each);
  const areApart = tokens.attempts.length > 1 || tokens.attempts.some((each) => each.is_repeat);
  return h(
    "table",
    { class: "cost", "aria-label": "Tokens" },
    h("thead", {}, h("tr", {}, ["Tokens", "In", "Out"].map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", {}, areApart && tokens.attempts.map(named), row("In all", tokens)),
  );
}

function quotation(quote) {
  const caption = h("small", { class: "quiet" }, capitalised(quote.summary));
  return h("div", {}, caption, h("blockquote", { class: "said", dir: "auto" }, quoteWords(quote)));
}

function agentSteps({ steps, received_at: start }) {
  const asEntry = ({ at, attempt, name, done, summary, failure }) => ({
    at,
    event: done && !failure ? "step" : "interrupted",
    summary: failure
      ? `Attempt ${attempt} failed at ${name}: ${failure}`
      : `Attempt ${attempt} ${done ? "finished" : "started"} ${name}`,
    text: summary,
  });
  const shown = steps.slice(-MOST_STEPS);
  const title = shown.length < steps.length ? `The latest ${shown.length} of ${steps.length} steps` : "Steps";
  return h(
    "section",
    {},
    h("h3", {}, title),
    h("ol", { class: "steps" }, shown.map((each) => step(asEntry(each), start))),
  );
}

function step({ at, event, summary, outcome, text }, start) {
  return h(
    "li",
    {},
    h("time", { class: "quiet", title: fullDate(at) }, `+${duration(at - start)}`),
    h("span", { class: `dot ${TONES[event] ?? toneOf(outcome)}` }),
    h(
      "div",
      {},
      h("p", {}, withCode(capitalised(summary.replace(/: $/, "")))),
      text && h("blockquote", { class: "said", dir: "auto" }, text),
    ),
  );
}
