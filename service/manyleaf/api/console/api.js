// Requests to the service. The key lasts as long as the browser's tab.

const KEY = "manyleaf-key";

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const keepKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

export function authorization() {
  if (!hasKey()) return {};
  // A header is bytes, and the server compares those of UTF-8.
  const bytes = new TextEncoder().encode(sessionStorage.getItem(KEY));
  return { Authorization: `Bearer ${String.fromCharCode(...bytes)}` };
}

export const lacksKey = async () => !hasKey() && (await get("/console/access")).needs_key;

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export function queryOf(fields) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(fields)) {
    for (const one of [value].flat()) query.append(name, one);
  }
  return query.size ? `?${query}` : "";
}

async function request(path, options = {}) {
  const headers = { ...authorization(), ...options.headers };
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Refusal(0, "The server did not answer.");
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("keyrefused"));
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(response.status, problem.detail ?? `The server answered ${response.status}.`);
}

export const get = async (path, query = {}) => (await request(path + queryOf(query))).json();

export async function send(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await request(path, { method, headers, body: JSON.stringify(body) });
  return response.status === 204 ? null : response.json();
}

export async function upload(file) {
  const body = new FormData();
  body.append("file", file);
  return (await request("/datasets", { method: "POST", body })).json();
}

export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// EventSource cannot send a key. Returns the job once it has ended.
export async function follow(id, signal, handlers) {
  let job = null;
  let lastId = "0";
  while (!job?.finished_at) {
    const headers = { "Last-Event-ID": lastId };
    const response = await request(`/jobs/${id}/events`, { signal, headers });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let text = "";
    for (let read; !(read = await reader.read()).done;) {
      const events = (text + read.value).split("\n\n");
      text = events.pop();
      for (const event of events) {
        const lines = event.split("\n").map((line) => line.split(/: ?(.*)/s, 2));
        const fields = Object.fromEntries(lines);
        if (!fields.data) continue;
        const data = JSON.parse(fields.data);
        lastId = fields.id ?? lastId;
        job = fields.event === "job" ? data : job;
        handlers[fields.event]?.(data);
      }
    }
    if (!job?.finished_at) await new Promise((resume) => setTimeout(resume, 1000));
  }
  return job;
}
