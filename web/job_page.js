import { get, jobPath } from "./api.js";
import { html } from "./dom.js";
import { count, counted, moment, shortened, stateName, states } from "./format.js";
import { graph } from "./graph.js";
import { JobActions } from "./job_actions.js";
import { share, timeLeft, timeTaken } from "./jobs_page.js";
import { Source } from "./source.js";
import { drawLog, loadLog, parameters, runtime } from "./task_view.js";
import { timeline } from "./timeline.js";
import { address, badge, card, heading, jobBadge, link, loaded, name, note, pager, progress, table }
  from "./widgets.js";

const tasksPerPage = 25;
const logCharacters = 100_000;

/** @param {[string, Child][]} pairs Those without a value are left out. */
const facts = (...pairs) => html("dl", { class: "facts" },
  pairs.map(([title, value]) => Boolean(value) && html("div", {}, html("dt", {}, title), html("dd", {}, value))));

/** @implements {Page} */
export class JobPage {
  /** @param {Visit} visit @param {string} nameOrId */
  constructor(visit, nameOrId) {
    this.visit = visit;
    this.path = jobPath(nameOrId);
    this.actions = new JobActions(visit);
    this.showsTask = visit.query.has("task");
    /** @type {Source<Job>} */
    this.job = new Source(visit, async () => {
      /** @type {Job} */
      const job = await get(this.path, visit.signal);
      this.path = jobPath(job.id); // A name may come to mean a newer job.
      if (!this.job.value) [this.overview, this.tasks, this.chosen].forEach(source => source.hurry());
      return job;
    });
    /** @type {Source<Overview>} */
    this.overview = new Source(visit, () => get(`${this.path}/overview`, visit.signal));
    /** @type {Source<TaskPage>} */
    this.tasks = new Source(visit, () => {
      const query = { state: visit.query.get("state"), from: visit.query.get("from"), limit: tasksPerPage };
      return get(address(`${this.path}/tasks`, query), visit.signal);
    });
    /** @type {Source<TaskWithLog | null>} */
    this.chosen = new Source(visit, () => this.loadChosen());
  }

  /** @returns {Promise<TaskWithLog | null>} */
  async loadChosen() {
    const [from, { signal }] = [this.visit.query.get("task"), this.visit];
    if (from === null) return null;
    /** @type {TaskPage} */
    const { tasks: [task] } = await get(address(`${this.path}/tasks`, { from, limit: 1 }), signal);
    if (!task) return null;
    const last = this.chosen.value;
    const isSame = last?.task.index === task.index && last.task.ended !== null && last.task.ended === task.ended;
    if (isSame && !(last.log instanceof Error)) return { task, log: last.log };
    return { task, log: await loadLog(this.path, task, signal, logCharacters) };
  }

  title() {
    return this.job.value?.name ?? "Job";
  }

  /** @param {News} news */
  hear(news) {
    if (news.kind === "reset" || news.kind === "forgotten") this.job.refresh();
    // With no job yet, the answer on its way may be older than this event.
    if (news.kind === "job" && !this.job.value) this.job.refresh();
    const isOwn = news.kind === "job" && news.job.id === this.job.value?.id;
    if (isOwn) this.job.value = news.job;
    if (!this.job.value || !(isOwn || news.kind === "reset")) return;
    const hasEnded = isOwn && news.job.ended !== null;
    [this.overview, this.tasks, this.chosen].forEach(source => (hasEnded ? source.hurry() : source.refresh()));
  }

  requery() {
    this.showsTask = this.visit.query.get("task") !== String(this.chosen.value?.task.index);
    [this.tasks, this.chosen].forEach(source => source.hurry());
  }

  /** @param {Record<string, string | number | null>} changes */
  with(changes) {
    return address(location.hash.slice(2).split("?")[0] ?? "", { ...Object.fromEntries(this.visit.query), ...changes });
  }

  /** @param {Job} job */
  drawSummary(job) {
    const isLive = job.ended === null;
    return html("section", { class: "card summary", "aria-label": "Progress" },
      facts(["Tasks", count(job.total)], ["Submitted", moment(job.submitted)],
        [isLive ? "Running for" : "Took", timeTaken(job)], ["Ends in", timeLeft(job)],
        ["Share of cores", isLive && share(job)]),
      progress(job),
      html("p", { class: "legend" },
        states.map(state => job[state] > 0 && badge(state, `${count(job[state])} ${stateName(state)}`))),
      job.notes.map(text => html("p", { class: "warning" }, text)));
  }

  /** @param {Overview} overview */
  drawCharts(overview) {
    const { total, covered, stride, stages, tasks } = overview;
    const hrefOf = (/** @type {number} */ task) => `#/${this.with({ task })}`;
    const selection = { index: this.chosen.value?.task.index ?? null, hrefOf };
    const scope = covered < total ? `The first ${counted(covered, "task")}` : counted(total, "task");
    return total > 0 && [
      // One stage would only repeat the summary.
      (stride === 1 || stages.length > 1) && card("Graph",
        stride > 1 && note(`${scope}, grouped into ${counted(stages.length, "stage")}`),
        graph(overview, selection)),
      card("Timeline", stride > 1 && note(`A sample of ${counted(tasks.length, "task")}: one in ${count(stride)}`),
        timeline(overview, selection)),
    ];
  }

  /** @param {Job} job */
  drawChosen(job) {
    if (!this.chosen.value) return null;
    const { task } = this.chosen.value;
    if (this.showsTask) queueMicrotask(() => document.getElementById("task")?.focus());
    this.showsTask = false;
    return html("section", { class: "card", id: "task", "data-key": "task", tabindex: -1, "aria-label": "Task" },
      html("header", {}, html("h2", {}, "Task ", name(shortened(task.task, 300)), " ", badge(task.state)),
        link(this.with({ task: null }), "Close")),
      facts(["Parameters", parameters(task, 2000)], ["Why", task.cause ?? task.reason], ["Worker", task.worker],
        ["Attempts", task.attempts], ["Started", task.started && moment(task.started)], ["Time", runtime(task)]),
      drawLog(job, this.chosen.value),
      task.state === "running" && html("button", { onclick: () => this.chosen.hurry() }, "Read newer output"));
  }

  /** @param {Job} job */
  drawTasks(job) {
    const chosen = this.visit.query.get("state");
    const filters = [null, ...states.filter(state => job[state] > 0 || state === chosen)].map(state => html("a",
      { href: `#/${this.with({ state, from: null })}`, "data-key": state, "aria-current": state === chosen && "true" },
      stateName(state ?? "all")));
    return card("Tasks", html("nav", { class: "filters", "aria-label": "States" }, filters),
      loaded(this.tasks, ({ tasks, next }) => [
        tasks.length === 0 ? note("There are none.") : table(tasks, task => task.index, [
          ["Task", "wide", task => link(this.with({ task: task.index }), name(shortened(task.task, 100)))],
          ["State", "", task => badge(task.state)],
          ["Details", "grow", task => [name(parameters(task, 200)),
            task.cause && html("small", {}, name(shortened(task.cause, 200)))]],
          ["Worker", "minor", task => name(task.worker ?? "")],
          ["Attempts", "number minor", task => task.attempts],
          ["Time", "number", runtime],
        ]),
        pager(["First tasks", this.visit.query.has("from") && this.with({ from: null })],
          ["Next tasks", next !== null && this.with({ from: next })]),
      ]));
  }

  draw() {
    const job = this.job.value;
    if (!job) return [heading("Job"), loaded(this.job, () => null)];
    return [
      heading([name(job.name), html("span", { class: "id" }, `#${job.id}`), jobBadge(job)], this.actions.draw(job)),
      this.drawSummary(job),
      loaded(this.overview, overview => this.drawCharts(overview)),
      this.drawChosen(job),
      this.drawTasks(job),
    ];
  }
}
