import { html } from "./dom.js";
import { count, countsInWords, duration, moment, now } from "./format.js";
import { JobList } from "./job_list.js";
import { ask, command, empty, heading, jobBadge, link, loaded, meter, name, note, pager, progress, table }
  from "./widgets.js";

const jobsPerPage = 50;

/** @param {Job} job */
export const timeTaken = job => duration((job.ended ?? now()) - job.submitted);

/** @param {Job} job */
export const timeLeft = job =>
  (job.ended === null && job.projected_end !== null ? duration(Math.max(job.projected_end - now(), 1)) : null);

/** @param {Job} job */
export const share = job => `${Math.round(job.share * 100)}%`;

/** @type {import("./widgets.js").Column<Job>[]} */
const columns = [
  ["Job", "wide", job => [link(`jobs/${job.id}`, name(job.name)), html("span", { class: "id" }, `#${job.id}`)]],
  ["State", "minor", jobBadge],
  ["Progress", "grow", job => [
    progress(job),
    html("small", {}, countsInWords(job) || "no tasks"),
    job.notes.slice(0, 1).map(text => html("small", { class: "warning" }, text)),
  ]],
  ["Tasks", "number minor", job => count(job.total)],
  ["Share", "number", job => job.ended === null && [share(job), meter(job.share)]],
  ["Time", "number", job => [timeTaken(job), timeLeft(job) && html("small", {}, `${timeLeft(job)} left`)]],
  ["Submitted", "number minor", job => moment(job.submitted)],
];

/** @param {Visit} visit @returns {Page} */
export function jobsPage(visit) {
  const list = new JobList(visit, jobsPerPage);
  const open = (/** @type {string} */ job) => { location.hash = `#/jobs/${encodeURIComponent(job)}`; };
  return {
    title: () => "Jobs",
    hear: news => list.hear(news),
    draw: () => [
      heading("Jobs", ask("A job's name or number", "Open", open, { required: true })),
      loaded(list, ({ jobs }) => (jobs.length > 0 ? html("div", { class: "card" }, table(jobs, job => job.id, columns))
        : empty("No jobs here", note("A job appears as soon as it is submitted. Try:"),
          command("taskbag run --range 1..20 -- sleep {}")))),
      pager(...list.steps("jobs")),
    ],
  };
}
