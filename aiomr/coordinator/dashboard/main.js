// Picks the page from the URL's fragment and keeps it fresh.
// A page is {nodes, refresh, redraw}; `refresh` resolves to whether the page may change again.

const REFRESH_MS = 1000;
const trouble = document.getElementById("trouble");
let page;

function report(error) {
  if (error.status === 401) return signOut("Your session has ended.");
  trouble.textContent = error.status ? error.message : "The coordinator does not answer. Trying again…";
  trouble.hidden = false;
  if (!error.status) console.warn(error);
}

function signOut(reason) {
  sessionStorage.removeItem("session");
  display(signInPage(reason, route));
  document.querySelector("input").focus();
}

async function display(next) {
  page = next;
  trouble.hidden = true;
  document.getElementById("nav").hidden = !sessionStorage.getItem("session");
  document.getElementById("main").replaceChildren(...next.nodes);
  for (let live = true, first = true; live && page === next; first = false) {
    const startedMs = performance.now();
    try {
      if (first || !document.hidden) live = await next.refresh();
      if (page === next) trouble.hidden = true;
    } catch (error) {
      live = error.status !== 404;
      if (page === next) report(error);
    }
    // A busy coordinator is asked less often.
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS + 2 * (performance.now() - startedMs)));
  }
}

async function route() {
  const [path, query] = location.hash.slice(1).split("?");
  const parameters = new URLSearchParams(query);
  let reason;
  if (parameters.has("ticket")) {
    history.replaceState(null, "", `#${path}`);
    await signIn(parameters.get("ticket")).catch(() => (reason = "That link has been used, or has expired."));
  }
  if (!sessionStorage.getItem("session")) return signOut(reason);
  const job = path.match(/^\/jobs\/([\w-]+)$/)?.[1];
  display(job ? jobPage(job) : path === "/workers" ? workersPage() : jobsPage(parameters.get("before")));
}

document.getElementById("sign-out").onclick = () => signOut();
addEventListener("hashchange", route);
addEventListener("resize", () => page?.redraw?.());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => page?.redraw?.());
route();
