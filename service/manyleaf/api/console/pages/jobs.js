import { get } from "../api.js";
import { badge, empty, h, heading, hint, meter, show, table } from "../dom.js";
import { duration, when } from "../format.js";

const KINDS = { succeeded: "good", failed: "bad", running: "busy" };
const REFRESH_MS = 2000;

export const statusBadge = (job) => badge(job.status, KINDS[job.status]);

export function jobsPage(signal) {
  const list = h(".card");
  const row = (job) => [
    h("a.strong", { href: `#/jobs/${job.id}` }, `${job.kind} ${job.model}`),
    statusBadge(job),
    job.status === "running"
      ? meter(job.progress)
      : (job.error ?? (job.version && `made version ${job.version}`)),
    when(job.created_at),
    duration(job.seconds),
  ];
  async function build() {
    const jobs = await get("/jobs");
    if (jobs.some((job) => !job.finished_at)) {
      setTimeout(() => signal.aborted || show(list, build, { waiting: null }), REFRESH_MS);
    }
    if (!jobs.length) return empty("No jobs yet", hint("Training and scoring run as jobs."));
    return table(["Job", "Status", "Outcome", "Submitted", "#Time"], jobs.map(row));
  }
  show(list, build);
  return [heading("Jobs"), list];
}
