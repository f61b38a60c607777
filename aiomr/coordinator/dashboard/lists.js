// The pages that list jobs and workers, and the sign-in form.

function progressOf(job) {
  if (job.state === "succeeded") return 1;
  return job.stages.reduce((sum, stage) => sum + stage.progress, 0) / (job.stages.length || 1);
}

function jobsOf({ data: jobs, next }) {
  if (!jobs.length) return [el("span.faint", "No jobs yet. Those that you submit will appear here.")];
  const columns = [
    ["Job", "text", (job) => el("a", { href: `#/jobs/${job.id}` }, job.name || job.id)],
    ["Id", "mono.wide", (job) => job.id],
    ["State", "", (job) => badge(job.state)],
    ["Progress", "grow", (job) => bar(progressOf(job), job.state)],
    ["Submitted", "wide", (job) => moment(job.submitted_at)],
    ["Time", "number.wide", (job) => duration(job.stats.seconds)],
  ];
  const older = next && el("p", el("a", { href: `#/?before=${jobs.at(-1).submitted_at}` }, "Older jobs"));
  return [table(columns, jobs), older];
}

function workersOf(workers) {
  if (!workers.length) return [el("span.faint", "No workers. Start one with ", el("code", "aiomr worker --url URL"), ".")];
  const columns = [
    ["Worker", "text", (worker) => worker.name],
    ["State", "", (worker) => badge(worker.state)],
    ["Load", "grow", (worker) => bar(worker.running / worker.slots, "running")],
    ["Busy slots", "number", (worker) => `${Math.min(worker.running, worker.slots)} / ${worker.slots}`],
    ["Memory", "number.wide", (worker) => bytes(worker.memory_bytes)],
    ["Host", "text.wide", (worker) => worker.host],
    ["Address", "mono.wide", (worker) => worker.url],
  ];
  return [table(columns, workers)];
}

function listPage(title, render, load) {
  const list = panel("section.list", render);
  document.title = `${title} · aiomr`;
  const refresh = async () => {
    list.show(await load());
    return true;
  };
  return { nodes: [el("h1", title), list], refresh };
}

function jobsPage(before) {
  const query = before ? `&before=${encodeURIComponent(before)}` : "";
  return listPage("Jobs", jobsOf, () => call(`/v1/jobs?limit=50${query}`));
}

const workersPage = () => listPage("Workers", workersOf, () => allPages("/v1/workers"));

function signInPage(reason, onSignedIn) {
  const token = el("input", { type: "password", required: true, placeholder: "Token", ariaLabel: "Token", autocomplete: "current-password" });
  const wrong = el("div.wrong", { role: "alert", hidden: !reason }, reason);
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(token.value.trim()).then(onSignedIn, (error) => {
      wrong.hidden = false;
      wrong.textContent = error.status === 401 ? "That is not this cluster's token." : error.message;
    });
  };
  const form = el("form", { onsubmit }, token, wrong, el("button.primary", "Sign in"));
  const hint = el("p.faint", el("code", "aiomr token"), " prints it. In Python it is ", el("code", "cluster.token"), ".");
  return { nodes: [el("section.sign-in", el("h1", "Sign in"), form, hint)], refresh: async () => false };
}
