// Attempts by worker and time, on a canvas whose height is bounded however many there are.

// In the order of painting, so that the unusual ends up on top. Values name colours of the style sheet.
const KINDS = { finished: "done", stopped: "idle", running: "blue", straggler: "slow", backup: "purple", failed: "red" };
const STRAGGLER_FACTOR = 2; // times the median of its stage
const STRAGGLER_MIN_S = 0.5;
const AXIS_PX = 20;
const MOST_PX = 420;

const stageOf = (attempt) => attempt.task.slice(0, attempt.task.lastIndexOf("-"));

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return groups;
}

/** Gives each attempt an end and a kind. */
function classify(attempts, nowS) {
  const spans = attempts.map((attempt) => {
    const endS = attempt.ended_s ?? Math.max(nowS, attempt.started_s);
    return { ...attempt, endS, seconds: endS - attempt.started_s };
  });
  for (const stage of groupBy(spans, stageOf).values()) {
    const won = stage.filter((span) => span.state === "won").map((span) => span.seconds);
    const median = won.sort((a, b) => a - b)[(won.length - 1) >> 1] ?? Infinity;
    for (const span of stage) span.kind = kindOf(span, Math.max(median * STRAGGLER_FACTOR, STRAGGLER_MIN_S));
  }
  return spans;
}

function kindOf(span, slowS) {
  if (span.state === "failed") return "failed";
  if (span.backup) return "backup";
  if (span.seconds > slowS) return "straggler";
  return { running: "running", won: "finished" }[span.state] ?? "stopped";
}

/** Puts each span in the first lane of its worker that is free, and returns the workers' bands of lanes. */
function assignLanes(spans) {
  const workers = [...groupBy(spans, (span) => span.worker)];
  workers.sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  let first = 0;
  return workers.map(([name, own]) => {
    const freeAtS = [];
    for (const span of own.sort((a, b) => a.started_s - b.started_s)) {
      let lane = freeAtS.findIndex((atS) => atS <= span.started_s + Math.max(0.002, span.seconds / 20));
      if (lane < 0) lane = freeAtS.length;
      freeAtS[lane] = span.endS;
      span.lane = first + lane;
    }
    const band = { name, first, lanes: freeAtS.length };
    first += band.lanes + 0.5;
    return band;
  });
}

function tickStep(totalS, count) {
  const rough = totalS / count;
  const steps = [0.001, 0.01, 0.1, 1].flatMap((unit) => [unit, 2 * unit, 5 * unit]);
  return [...steps, 10, 30, 60, 120, 300, 600, 1800].find((step) => step >= rough) ?? Math.ceil(rough / 3600) * 3600;
}

function fitted(pen, text, widthPx) {
  let kept = Math.min(text.length, 40);
  const shown = () => (kept < text.length ? `…${text.slice(-kept)}` : text); // names tend to differ at the end
  while (kept > 1 && pen.measureText(shown()).width > widthPx) kept--;
  return shown();
}

/** Paints the spans, and notes in each the box that it got. */
function paint(canvas, spans) {
  const bands = assignLanes(spans);
  const lanes = bands.at(-1).first + bands.at(-1).lanes;
  const lanePx = Math.min(22, MOST_PX / lanes);
  const [width, height] = [canvas.clientWidth, Math.ceil(lanes * lanePx) + AXIS_PX + 4];
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  const styles = getComputedStyle(canvas);
  const use = (colour) => (pen.fillStyle = styles.getPropertyValue(`--${colour}`));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";

  const widest = bands.reduce((most, band) => Math.max(most, pen.measureText(band.name).width), 0);
  const left = Math.min(widest, width / 5) + 10;
  // The earliest attempts of a large job are not listed.
  const fromS = spans.reduce((least, span) => Math.min(least, span.started_s), Infinity);
  const toS = spans.reduce((most, span) => Math.max(most, span.endS), fromS + 0.001);
  const xOf = (atS) => left + ((atS - fromS) / (toS - fromS)) * (width - left - 2);

  const stepS = tickStep(toS - fromS, Math.max(2, (width - left) / 110));
  for (let atS = Math.ceil(fromS / stepS) * stepS; atS <= toS; atS += stepS) {
    use("line");
    pen.fillRect(Math.round(xOf(atS)), 0, 1, height - AXIS_PX + 4);
    use("faint");
    const label = atS ? duration(atS) : "0";
    const labelPx = pen.measureText(label).width;
    pen.fillText(label, Math.min(xOf(atS) - labelPx / 2, width - labelPx), height - 7);
  }
  let labelledTo = -Infinity;
  for (const band of bands) {
    const y = Math.max(6, (band.first + band.lanes / 2) * lanePx);
    if (y < labelledTo) continue;
    pen.fillText(fitted(pen, band.name, left - 9), 0, y);
    labelledTo = y + 13;
  }

  const byKind = groupBy(spans, (span) => span.kind);
  for (const [kind, colour] of Object.entries(KINDS)) {
    const leastPx = ["straggler", "backup", "failed"].includes(kind) ? 3 : 1;
    for (const span of byKind.get(kind) ?? []) {
      const w = Math.max(leastPx, xOf(span.endS) - xOf(span.started_s) - 1);
      const h = Math.max(leastPx, lanePx > 6 ? lanePx - 3 : lanePx);
      span.box = [xOf(span.started_s), span.lane * lanePx, w, h];
      use(colour);
      pen.fillRect(...span.box);
      if (h < 13 || pen.measureText(span.task).width + 6 > w) continue;
      use(kind === "finished" || kind === "stopped" ? "text" : "card");
      pen.fillText(span.task, span.box[0] + 3, span.box[1] + h / 2 + 1);
    }
  }
}

function legend(spans, allAttempts) {
  const byKind = groupBy(spans, (span) => span.kind);
  const entries = Object.entries(KINDS).filter(([kind]) => byKind.has(kind));
  const keys = entries.map(([kind, colour]) => {
    const swatch = el("i");
    swatch.style.background = `var(--${colour})`;
    return el("span", swatch, `${exact(byKind.get(kind).length)} ${kind}`);
  });
  return allAttempts > spans.length ? [...keys, `the latest ${exact(spans.length)} of ${exact(allAttempts)} attempts`] : keys;
}

function timelinePanel() {
  const canvas = el("canvas", { role: "img", ariaLabel: "Attempts by worker and time" });
  const [keys, pointed] = [el("span.row"), el("span.pointed.end")];
  const node = el("section", { hidden: true }, el("h2", "Timeline"), canvas, el("div.legend.row", keys, pointed));
  let spans = [];
  canvas.onpointermove = canvas.onpointerdown = ({ offsetX, offsetY }) => {
    const under = ({ box: [x, y, w, h] }) => offsetX >= x - 1 && offsetX <= x + w + 1 && offsetY >= y && offsetY <= y + h;
    const span = spans.findLast(under);
    pointed.textContent = span ? `${span.task} on ${span.worker}: ${duration(span.seconds)}, ${span.state}` : "";
  };
  node.redraw = () => spans.length && paint(canvas, spans);
  node.show = (attempts, stats) => {
    spans = classify(attempts, stats.seconds);
    node.hidden = !spans.length;
    keys.replaceChildren(...legend(spans, stats.attempts));
    node.redraw();
  };
  return node;
}
