// Retrying many messages: which, a confirmation that states how many, and progress.

import { onAct } from "./aim.js";
import { call, onFailure } from "./api.js";
import { byId, h, onPress, show } from "./dom.js";
import { focusView } from "./place.js";
import { gateway, UNANSWERED } from "./pulse.js";
import { counted, number, sentence, stateName, total, withCode } from "./words.js";

const DEADLINE = 60_000;
const WAIT_FOR_ROOM = 1000;
const MOST_REASONS = 5;

/** The run on show. Closing the dialog ends it, after the batch that is under way. */
let run = null;

/** For groups of unanswered messages. It only opens the confirmation. */
export function retryButton(groups, label) {
  const causes = groups.map(({ state, reason, adapter }) => ({ state, reason, adapter }));
  return h("button", { "data-retry-causes": JSON.stringify(causes) }, label);
}

export function startRetrying() {
  const dialog = byId("retrying");
  const fields = byId("retry-filter");
  const { within, state, adapter } = fields.elements;

  function open(filters, isFiltered) {
    fields.hidden = !isFiltered;
    countUp(filters);
    dialog.showModal();
  }

  function chosen() {
    const since = within.value && gateway.heardAt - within.value;
    const filter = Object.entries({ since, state: state.value, adapter: adapter.value });
    return [Object.fromEntries(filter.filter(([, value]) => value))];
  }

  onPress("retry-causes", (causes) => open(JSON.parse(causes), false));
  onPress("retry-all", (only) => {
    const option = (value, label) => h("option", { value }, label);
    const adapters = Object.keys(gateway.health.adapters);
    show(state, option("", "Any"), UNANSWERED.map((each) => option(each, stateName(each))));
    show(adapter, option("", "Any"), adapters.map((each) => option(each, each)));
    [within.value, state.value, adapter.value] = ["", only, ""];
    open(chosen(), true);
  });
  fields.addEventListener("change", () => countUp(chosen()));
  onAct("confirm", () => retry(run));
  onAct("leave", () => dialog.close());
  dialog.addEventListener("close", () => {
    if (!dialog.open) run = null;
    focusView();
  });
}

const post = (filter) => call("v1/retries", { body: { all: true, ...filter }, deadline: DEADLINE });

async function step(ours, stage, work) {
  ours.stage = stage;
  draw();
  await work().catch(onFailure((failure) => (ours.problem = failure.message)));
  ours.stage = stage === "counting" && !ours.problem ? "asking" : "over";
  draw();
}

function countUp(filters) {
  const ours = (run = { seen: 0, skipped: [] });
  return step(ours, "counting", async () => {
    const counts = await Promise.all(filters.map((filter) => post({ ...filter, dry_run: true })));
    // So that no more are retried than were counted.
    ours.filters = filters.map((filter, n) => ({ ...filter, until: counts[n].until }));
    ours.matched = total(counts, "matched");
  });
}

async function* batches(ours) {
  for (const filter of ours.filters) {
    for (let after; after !== null && run === ours; ) {
      const batch = await post({ ...filter, after });
      yield batch;
      after = batch.next;
      draw();
      dispatchEvent(new Event("acted"));
    }
  }
}

async function retry(ours) {
  // Not "Stop here" yet, which a second Enter would press.
  byId("retrying").focus();
  await step(ours, "retrying", async () => {
    for await (const { matched, skipped } of batches(ours)) {
      ours.seen += matched;
      ours.skipped.push(...skipped);
    }
    // A chat's queue takes only so many at once.
    while (run === ours && ours.skipped.some((each) => each.is_busy)) {
      await new Promise((resolve) => setTimeout(resolve, WAIT_FOR_ROOM));
      ours.skipped = (await Array.fromAsync(batches(ours))).flatMap((batch) => batch.skipped);
    }
  });
  if (run === ours) byId("retry-close").focus();
}

function draw() {
  if (!run) return;
  const { stage, matched, problem } = run;
  const isStarted = stage === "retrying" || (stage === "over" && matched !== undefined);
  byId("retry-filter").disabled = isStarted;
  show(
    byId("retry-report"),
    isStarted ? progress(run) : stage === "asking" ? question(run) : !problem && h("p", {}, "Counting…"),
    problem && h("p", { class: "problem" }, sentence(problem)),
  );
  show(byId("retry-close"), { retrying: "Stop here", over: "Close" }[stage] ?? "Cancel");
  show(byId("retry-confirm"), `Retry ${counted(matched ?? 0, "message")}`);
  byId("retry-confirm").hidden = stage !== "asking" || !matched;
}

function question({ filters, matched }) {
  if (!matched) return h("p", {}, "No unanswered message matches.");
  const reasons = [...new Set(filters.map((filter) => filter.reason))].filter(Boolean);
  const standing = gateway.health.problems.filter(({ kind }) => ["agent", "adapter"].includes(kind));
  const warning = `Not working yet: ${standing.map((each) => each.subject).join(", ")}.`;
  return [
    h("p", {}, h("strong", {}, counted(matched, "message")), " will be taken up again, oldest first and once each."),
    reasons.slice(0, MOST_REASONS).map((it) => h("p", { class: "calm" }, withCode(sentence(it)))),
    standing.length > 0 && h("p", { class: "note" }, `${warning} A retry before the fix may fail again.`),
  ];
}

function progress({ stage, matched, seen, skipped }) {
  const retried = seen - skipped.length;
  const isOver = stage === "over";
  const busy = skipped.filter((each) => each.is_busy).length;
  const reasons = Map.groupBy(skipped.filter((each) => !each.is_busy), (each) => each.reason);
  const note = (text) => h("p", { class: "calm" }, text);
  return [
    h("progress", { value: seen - busy, max: matched, "aria-label": "Progress" }),
    h("p", {}, h("strong", {}, `Retried ${number(retried)} of ${number(matched)}${isOver ? "." : "…"}`)),
    busy > 0 && note(`Waiting for room in their chats' queues: ${number(busy)}.`),
    isOver && !run.problem && seen < matched && note("The rest were retried or dismissed meanwhile."),
    Array.from(reasons, ([why, { length }]) => note(`${number(length)} skipped: ${why}.`)),
  ];
}
