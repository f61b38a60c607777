// The job API. The browser holds only a session, in storage that is private to this tab and this port.

class Refused extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** JavaScript's numbers would round a counter past 2**53. */
function keepBigIntegers(key, value, context) {
  const rounded = typeof value === "number" && !Number.isSafeInteger(value);
  return rounded && /^-?\d+$/.test(context?.source) ? BigInt(context.source).toLocaleString("en") : value;
}

/** Resolves to {data, next}, where `next` is the path of the next page, if any. */
async function call(path, method = "GET", secret = sessionStorage.getItem("session")) {
  // Relative to the page, which may sit under a proxy's prefix.
  const response = await fetch(`.${path}`, { method, headers: { Authorization: `Bearer ${secret}` } });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({ detail: response.statusText }));
    throw new Refused(response.status, problem.detail);
  }
  const next = response.headers.get("Link")?.match(/<(.*)>/)[1];
  return { data: JSON.parse(await response.text(), keepBigIntegers), next };
}

async function allPages(path, mostPages = 20) {
  const items = [];
  for (let page = 0; path && page < mostPages; page++) {
    const { data, next } = await call(path);
    items.push(...data);
    path = next;
  }
  return items;
}

async function signIn(tokenOrTicket) {
  const { data } = await call("/v1/sessions", "POST", tokenOrTicket);
  sessionStorage.setItem("session", data.session);
}
