// Throughput and latency, drawn as SVG. The drawing stretches; its labels are HTML, and do not.

import { h, svg } from "./dom.js";
import { duration, number, total } from "./words.js";

const HEIGHT = 100;
const SAMPLES_PER_BAR = 3;

export function charts({ interval, samples }) {
  const bars = merged(samples, interval * SAMPLES_PER_BAR);
  const all = sum(samples);
  const span = duration(samples.length * interval);
  return [throughput(bars, all, span, interval * SAMPLES_PER_BAR), latency(bars, all, span)];
}

/** Grouped by the clock, so that a bar keeps its height as it moves left. */
function merged(samples, seconds) {
  const starts = [...new Set(samples.map((sample) => Math.floor(sample.at / seconds)))];
  const within = (start) => samples.filter((sample) => Math.floor(sample.at / seconds) === start);
  return starts.slice(-samples.length / SAMPLES_PER_BAR).map((start) => sum(within(start)));
}

function sum(samples) {
  const turns = total(samples, "turns");
  const seconds = samples.reduce((all, sample) => all + sample.turns * sample.mean_seconds, 0);
  const slowest = Math.max(...samples.map((sample) => sample.max_seconds));
  return { turns, mean: turns && seconds / turns, slowest };
}

function throughput(bars, all, span, seconds) {
  const peak = Math.max(...bars.map((bar) => bar.turns));
  const top = roundedUp(Math.max(peak, 2));
  const outline = bars.map(({ turns }, x) => `M${x + 0.17} ${HEIGHT}V${y(turns, top)}h.66V${HEIGHT}z`);
  return figure({
    title: "Answers",
    value: number(all.turns),
    legend: h("span", { class: "key bars" }, `per ${seconds} s`),
    description: `Throughput: ${all.turns} answers in ${span}, at most ${peak} in ${seconds} s`,
    top: number(top),
    span,
    width: bars.length,
    marks: [svg("path", { class: "bars", d: outline.join("") })],
  });
}

function latency(bars, all, span) {
  const top = roundedUp(all.slowest || 1);
  const line = (name) => {
    const at = (x) => `${x + 0.5} ${y(bars[x][name], top)}`;
    const busy = [...bars.keys()].filter((x) => bars[x].turns);
    const strokes = busy.map((x) => (busy.includes(x - 1) ? "L" : "M") + at(x));
    const lone = busy.filter((x) => !busy.includes(x - 1) && !busy.includes(x + 1));
    return [
      svg("path", { class: `line ${name}`, d: strokes.join("") }),
      svg("path", { class: `line dots ${name}`, d: lone.map((x) => `M${at(x)}h0`).join("") }),
    ];
  };
  const summary = `mean ${duration(all.mean)}, slowest ${duration(all.slowest)}`;
  return figure({
    title: "Agent latency",
    value: all.turns ? duration(all.mean) : "–",
    legend: ["mean", "slowest"].map((name) => h("span", { class: `key ${name}` }, name)),
    description: `Agent latency: ${all.turns ? summary : "no answers yet"}`,
    top: duration(top),
    span,
    width: bars.length,
    marks: [...line("slowest"), ...line("mean")],
  });
}

const y = (value, top) => (HEIGHT * (1 - value / top)).toFixed(1);

function roundedUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= value) * unit;
}

function figure({ title, value, legend, description, top, span, width, marks }) {
  const grid = [0, HEIGHT / 2, HEIGHT].map((level) => `M0 ${level}H${width}`).join("");
  const frame = { viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none" };
  const axis = (name, ...labels) =>
    h("div", { class: name, "aria-hidden": "true" }, labels.map((label) => h("span", {}, label)));
  return h(
    "figure",
    {},
    h("figcaption", {}, h("strong", {}, value), h("span", { class: "title" }, title), legend),
    axis("levels", top, "0"),
    svg(
      "svg",
      { ...frame, role: "img", "aria-label": description },
      svg("path", { class: "grid", d: grid }),
      marks,
    ),
    axis("times", `${span} ago`, "now"),
  );
}
