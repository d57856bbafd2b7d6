// What surrounds every view: the links between them, the gateway's standing, and the search.

import { byId, h, onSubmit, show } from "./dom.js";
import { verdict } from "./health.js";
import { address, focusView, go, here, redirect } from "./place.js";
import { count, gateway, UNANSWERED } from "./pulse.js";
import { capitalised, number } from "./words.js";

const VIEWS = ["chat", "overview", "messages", "transcripts"];

export function startFrame() {
  addEventListener("pulse", draw);
  addEventListener("hashchange", arrive);
  onSubmit("search", () => {
    const q = byId("query").value.trim();
    if (q) go({ view: "messages", q });
  });
  arrive();
}

function arrive() {
  const wasInView = document.activeElement.closest("[data-view]");
  byId("query").value = here().q ?? "";
  draw();
  if (wasInView) focusView();
}

function draw() {
  const { view } = here();
  if (!VIEWS.includes(view) && (gateway.setup || gateway.silence)) {
    return redirect({ view: gateway.setup?.adapters.length ? "chat" : "overview" });
  }
  for (const name of VIEWS) byId(name).hidden = name !== view;
  show(byId("views"), VIEWS.map((name) => link(name, name === view)));
  if (!gateway.health && !gateway.silence) return;
  const { status, tone, brief } = verdict();
  document.body.dataset.status = status;
  document.title = `${status === "ok" ? capitalised(view) : brief} · Turnkeeper`;
  const dot = h("span", { class: `dot ${tone}` });
  show(byId("standing"), h("a", { href: "#overview" }, dot, h("span", {}, brief)));
}

function link(view, isCurrent) {
  const unanswered = view === "messages" && count(UNANSWERED);
  const meaning = h("span", { class: "unseen" }, " unanswered");
  return h(
    "a",
    { href: address({ view }), "aria-current": isCurrent && "page" },
    capitalised(view),
    unanswered > 0 && h("span", { class: "badge bad" }, number(unanswered), meaning),
  );
}
