import { get, jobPath } from "./api.js";
import { html } from "./dom.js";
import { count, counted, countsInWords, failureStates, failuresIn, shortened } from "./format.js";
import { JobActions } from "./job_actions.js";
import { JobList } from "./job_list.js";
import { Source } from "./source.js";
import { drawLog, loadLog, parameters } from "./task_view.js";
import { address, badge, empty, heading, link, loaded, name, note, pager } from "./widgets.js";

const jobsSearched = 500;
const jobsPerPage = 8;
const tasksPerJob = 3;
const logCharacters = 2000;

/** @param {Job} job @param {AbortSignal} signal */
async function loadFailures(job, signal) {
  const path = jobPath(job.id);
  /** @type {TaskPage} */
  const page = await get(address(`${path}/tasks`, { state: failureStates.join(), limit: tasksPerJob }), signal);
  return Promise.all(page.tasks.map(async task =>
    ({ task, log: await loadLog(path, task, signal, logCharacters) })));
}

/** @param {Job} job @param {TaskWithLog} failure */
const drawFailure = (job, { task, log }) =>
  html("article", { class: "failure", "data-key": task.index },
    html("p", {}, badge(task.state),
      link(address(`jobs/${job.id}`, { task: task.index }), "Task ", name(shortened(task.task, 200))),
      parameters(task, 200) && html("span", { class: "note" }, name(parameters(task, 200))),
      name(shortened(task.cause ?? "", 500))),
    drawLog(job, { task, log }));

/** @param {Visit} visit @returns {Page} */
export function failuresPage(visit) {
  const list = new JobList(visit, jobsSearched);
  const actions = new JobActions(visit);
  /** @type {Map<number, {version: string, source: Source<TaskWithLog[]>}>} */
  let details = new Map();

  // A job's first failures are read again only when their number changes, or it has ended anew.
  function detailsOf(/** @type {Job} */ job) {
    const entry = details.get(job.id)
      ?? { version: "", source: new Source(visit, () => loadFailures(job, visit.signal)) };
    const version = `${failuresIn(job)} ${job.ended}`;
    if (entry.version !== version) entry.source.refresh();
    return { version, source: entry.source };
  }

  function drawJob(/** @type {Job} */ job) {
    const source = details.get(job.id)?.source;
    const others = failuresIn(job) - tasksPerJob;
    const state = failureStates.find(each => job[each] > 0);
    return html("section", { class: "card", "data-key": job.id },
      html("header", {},
        html("h2", {}, link(`jobs/${job.id}`, name(job.name)), html("span", { class: "id" }, `#${job.id}`),
          html("small", {}, countsInWords(job))),
        actions.draw(job)),
      source && loaded(source, failures => failures.map(failure => drawFailure(job, failure))),
      others > 0 && note(link(address(`jobs/${job.id}`, { state }), counted(others, "more failure"))));
  }

  function draw(/** @type {{jobs: Job[], more: boolean}} */ { jobs, more }) {
    const failing = jobs.filter(job => failuresIn(job) > 0);
    const shown = failing.slice(0, jobsPerPage);
    details = new Map(shown.map(job => [job.id, detailsOf(job)]));
    const steps = list.steps("failures");
    if (failing.length > jobsPerPage) steps[1] = ["Older jobs", address("failures", { before: shown.at(-1)?.id })];
    return [
      shown.length > 0 ? shown.map(drawJob) : empty("No failures",
        note(more ? `None of these ${count(jobs.length)} jobs has one.`
          : "A task that fails, times out or is lost appears here with its output.")),
      pager(...steps),
    ];
  }

  return {
    title: () => "Failures",
    hear: news => list.hear(news),
    draw: () => [heading("Failures"), loaded(list, draw)],
  };
}
