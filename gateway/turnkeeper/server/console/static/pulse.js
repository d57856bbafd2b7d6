// What is known of the gateway, for every view: asked for each second, and announced as "pulse".

import { call, onFailure, repeat } from "./api.js";

const PAUSE = 1000;

export const OPEN = ["queued", "in_flight", "delivering"];
export const UNANSWERED = ["failed", "parked", "undeliverable"];

export const gateway = {
  /** The latest report, which is old while there is `silence`. */
  health: null,
  heardAt: null,
  /** The Failure of the latest asking. */
  silence: null,
  /** Its web adapters, each adapter's agents, and the agents that echo. */
  setup: null,
};

export const count = (states) =>
  states.reduce((sum, state) => sum + (gateway.health?.turns[state] ?? 0), 0);

export const isStoreDown = () => gateway.health?.store.status === "down";

export function startPulse() {
  const hurry = repeat(PAUSE, async () => {
    const news = await Promise.all([call("health"), call("console/chats")]).then(
      ([health, setup]) => ({ health, setup, silence: null, heardAt: Date.now() / 1000 }),
      onFailure((silence) => ({ silence })),
    );
    Object.assign(gateway, news);
    dispatchEvent(new Event("pulse"));
  });
  for (const event of ["acted", "online", "offline"]) addEventListener(event, hurry);
}
