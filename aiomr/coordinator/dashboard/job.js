// The page of one job.

const SHOWN_SKIPS = 100;
const SHOWN_LOGS = 20;
const SHOWN_LOG_CHARS = 20000;
const SHOWN_PARTITIONS = 5;

function headingOf({ id, name, state, submitted_at }, cancel) {
  return [
    el("h1", name || id),
    badge(state),
    el("span.faint", name ? [el("code", id), " · "] : [], moment(submitted_at)),
    state === "running" && el("button.danger.end", { onclick: cancel }, "Cancel job"),
  ];
}

function figuresOf({ stats, records, skipped }) {
  const figures = [
    ["time", duration(stats.seconds)],
    ["slot time", duration(stats.slot_seconds)],
    ["attempts", exact(stats.attempts)],
    ["backups won", `${exact(stats.backups_won)} of ${exact(stats.backups_started)}`],
    ["shuffled", bytes(stats.shuffle_bytes)],
    ["spilled", bytes(stats.spilled_bytes)],
    ["skipped", exact(skipped)],
    ["records out", brief(records)],
  ];
  return figures.map(([label, value]) => el("div", el("span", label), el("b", value)));
}

function errorOf(error) {
  if (!error) return null;
  const { summary } = error.fault;
  const rest = error.message.startsWith(summary) ? error.message.slice(summary.length) : error.message;
  return [el("h2", summary), rest.trim() && el("pre", rest.replace(/^\n+/, ""))];
}

function notesOf([notes, files]) {
  const wrote = files.length > 1 ? `Wrote ${exact(files.length)} files, from ${files[0]}` : `Wrote ${files[0]}`;
  const lines = files.length ? [...notes, wrote] : notes;
  return lines.length ? [el("h2", "Notes"), lines.map((line) => el("p", line))] : null;
}

function stagesOf([stages, state]) {
  if (!stages.length) return state === "running" ? [el("span.faint", "Waiting for a worker to plan the job.")] : null;
  const left = (stage) => (stage.progress < 1 && stage.left_s != null ? duration(stage.left_s) : "");
  const rate = (stage) => (stage.seconds && stage.records_in ? `${brief(stage.records_in / stage.seconds)}/s` : "");
  const columns = [
    ["Stage", "", (stage) => stage.name],
    ["Progress", "grow", (stage) => bar(stage.progress, stage.progress >= 1 ? "succeeded" : state)],
    ["Tasks", "number", (stage) => `${exact(stage.done)} / ${exact(stage.tasks)}`],
    state === "running" && ["Running", "number.wide", (stage) => exact(stage.running)],
    ["Records in", "number.wide", (stage) => brief(stage.records_in)],
    ["Records out", "number.wide", (stage) => brief(stage.records_out)],
    ["Bytes out", "number.wide", (stage) => bytes(stage.bytes_out)],
    ["Rate", "number", rate],
    ["Time", state === "running" ? "number.wide" : "number", (stage) => (stage.seconds ? duration(stage.seconds) : "")],
    state === "running" && ["Left", "number", left],
  ];
  return [el("h2", "Stages"), table(columns.filter(Boolean), stages)];
}

function partitionsOf(byStage) {
  const largest = Object.values(byStage).flatMap((partitions) => partitions.slice(0, SHOWN_PARTITIONS));
  if (!largest.length) return null;
  const most = Math.max(1, ...largest.map((partition) => partition.size_bytes));
  const hottest = ({ hot_keys }) => hot_keys.slice(0, 2).map(([key, n]) => el("div", key, el("span.faint", ` ×${brief(n)}`)));
  const columns = [
    ["Task", "", (partition) => partition.task],
    ["", "grow.wide", (partition) => bar(partition.size_bytes / most, "size")],
    ["Size", "number", (partition) => bytes(partition.size_bytes)],
    ["Hottest keys", "text.mono", hottest],
  ];
  return [el("h2", "Largest partitions"), table(columns, largest)];
}

function countersOf([counters, stageNames]) {
  const isBuiltIn = (name) => stageNames.includes(name.replace(/\.(records|bytes)_(in|out)$/, "")) && name.includes(".");
  const own = Object.entries(counters).filter(([name]) => !isBuiltIn(name));
  const columns = [["Name", "text", ([name]) => name], ["Value", "number", ([, value]) => exact(value)]];
  return own.length ? [el("h2", "Counters"), table(columns, own.sort(([a], [b]) => a.localeCompare(b)))] : null;
}

function skippedOf([faults, total]) {
  if (!faults.length) return null;
  const columns = [
    ["Where", "text", (fault) => (fault.path ? [fault.path, fault.line].filter((x) => x != null).join(":") : fault.summary)],
    ["Record", "text.mono", (fault) => fault.record ?? ""],
    ["Error", "text", (fault) => fault.error],
  ];
  const rest = total > faults.length && el("p.faint", `The first ${faults.length} of ${exact(total)}.`);
  return [el("h2", "Skipped records"), table(columns, faults), rest];
}

function logsOf({ data: logs, next }) {
  const tail = (text) => (text.length > SHOWN_LOG_CHARS ? `…${text.slice(-SHOWN_LOG_CHARS)}` : text);
  const one = (log) => [el("h3", log.task || log.attempt, el("span.faint", ` on ${log.worker}`)), el("pre", tail(log.text))];
  if (!logs.length) return [el("p.faint", "Nothing was printed.")];
  return [el("div.scroll", logs.flatMap(one)), next && el("p.faint", "There are more: name a task, or run ", el("code", "aiomr logs"), ".")];
}

/** Logs can be megabytes, so a running job's are fetched less often the longer they are. */
function logsPanel(path) {
  const list = panel("div", logsOf);
  const task = el("input.end", { type: "search", placeholder: "Task, like map-12", ariaLabel: "Task" });
  const node = el("section", { hidden: true }, el("div.row", el("h2", "Logs"), task), list);
  let dueMs = 0;
  node.refresh = async (force) => {
    if (!force && performance.now() < dueMs) return;
    const page = await call(`${path}/logs?limit=${SHOWN_LOGS}&task=${encodeURIComponent(task.value.trim())}`);
    dueMs = performance.now() + page.data.reduce((chars, log) => chars + log.text.length, 0) / 200;
    node.hidden &&= !page.data.length;
    list.show(page);
  };
  task.onchange = () => node.refresh(true).catch(report);
  return node;
}

function jobPage(id) {
  const path = `/v1/jobs/${encodeURIComponent(id)}`;
  const cancel = () => confirm("Cancel this job?") && call(`${path}/cancel`, "POST").catch(report);
  const heading = panel("div.row", (job) => headingOf(job, cancel));
  const figures = panel("section.figures", figuresOf);
  const error = panel("section.error", errorOf);
  const [stages, partitions, counters, skipped, notes] = [stagesOf, partitionsOf, countersOf, skippedOf, notesOf].map(
    (render) => panel("section", render),
  );
  const [timeline, logs] = [timelinePanel(), logsPanel(path)];

  async function refresh() {
    const { data: job } = await call(path);
    const { name, state, submitted_at } = job;
    document.title = `${name || id}: ${state} · aiomr`;
    heading.show({ id, name, state, submitted_at });
    figures.show(job);
    error.show(job.error);
    stages.show([job.stages, state]);
    counters.show([job.counters, job.stages.map((stage) => stage.name)]);
    notes.show([job.notes, job.files]);
    await Promise.all([
      allPages(`${path}/attempts`).then((attempts) => timeline.show(attempts, job.stats)),
      call(`${path}/partitions`).then(({ data }) => partitions.show(data)),
      job.skipped && call(`${path}/skipped?limit=${SHOWN_SKIPS}`).then(({ data }) => skipped.show([data, job.skipped])),
      logs.refresh(state !== "running"),
    ]);
    return state === "running";
  }

  const nodes = [heading, error, figures, stages, timeline, el("div.side-by-side", partitions, counters), skipped, logs, notes];
  return { nodes, refresh, redraw: timeline.redraw };
}
