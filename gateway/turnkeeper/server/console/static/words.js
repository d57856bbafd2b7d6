// Numbers and names, for people.

import { h } from "./dom.js";

export const number = (value) => value.toLocaleString();

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const total = (items, field) => items.reduce((sum, item) => sum + item[field], 0);

export function size(bytes) {
  const [unit, name] = bytes >= 1024 ** 2 ? [1024 ** 2, "MB"] : [1024, "KB"];
  return `${Number((bytes / unit).toFixed(1))} ${name}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(Math.max(seconds, 0) * 1000)} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  return roughly(seconds);
}

export const age = (at) => roughly(Math.max(Date.now() / 1000 - at, 0));

function roughly(seconds) {
  for (const [size, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * size) return `${Math.floor(seconds / size)} ${unit}`;
  }
  return `${Math.floor(seconds)} s`;
}

export const fullDate = (at) => new Date(at * 1000).toLocaleString();

/** To the minute, with the day unless it is today. */
export function moment(at) {
  const date = new Date(at * 1000);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString([], { ...day, hour: "numeric", minute: "2-digit" });
}

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const stateName = (state) => capitalised(state.replace("_", " "));

export const sentence = (text) => capitalised(text).replace(/\.?$/, ".");

/** The gateway's own words, in which backticks mark a command. */
export const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? h("code", {}, part) : part));
