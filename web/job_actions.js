import { asProblem, jobPath, post } from "./api.js";
import { html } from "./dom.js";
import { counted } from "./format.js";
import { command } from "./widgets.js";

/** The buttons that retry and cancel jobs. None is drawn that could not work. */
export class JobActions {
  /** @param {Visit} visit */
  constructor(visit) {
    this.visit = visit;
    /** @type {Map<number, "confirming" | "sending" | Error>} */
    this.stages = new Map();
  }

  /** @param {Job} job @param {"confirming" | "sending" | Error} [stage] */
  enter(job, stage) {
    if (stage) this.stages.set(job.id, stage);
    else this.stages.delete(job.id);
    this.visit.redraw();
  }

  /** @param {Job} job @param {"retry" | "cancel"} action */
  async send(job, action) {
    if (this.stages.get(job.id) === "sending") return;
    this.enter(job, "sending");
    this.enter(job, await post(`${jobPath(job.id)}/${action}`).then(() => undefined, asProblem));
  }

  /** @param {Job} job */
  retry(job) {
    const tasks = job.total - job.ok - job.running - job.waiting;
    if (tasks === 0) return null;
    if (job.ended !== null && !this.visit.abilities().has_server) {
      return html("p", { class: "note" }, "No server runs here. To retry, type ", command(`taskbag retry ${job.id}`));
    }
    const onclick = () => this.send(job, "retry");
    return html("button", { class: "primary", "data-key": "retry", onclick }, `Retry ${counted(tasks, "task")}`);
  }

  /** @param {Job} job */
  cancel(job) {
    if (job.ended !== null) return null;
    // One button in both stages, so that it keeps the focus.
    const isAsking = this.stages.get(job.id) === "confirming";
    const onclick = () => (isAsking ? this.send(job, "cancel") : this.enter(job, "confirming"));
    return [
      html("button", { class: isAsking && "danger", "data-key": "cancel", onclick },
        isAsking ? `Yes, cancel ${counted(job.running + job.waiting, "task")}` : "Cancel job"),
      isAsking && html("button", { "data-key": "keep", onclick: () => this.enter(job) }, "Keep running"),
    ];
  }

  /** @param {Job} job */
  draw(job) {
    const stage = this.stages.get(job.id);
    const { may_control: mayControl } = this.visit.abilities();
    return mayControl && html("div", { class: "actions", "aria-busy": `${stage === "sending"}` },
      stage instanceof Error && html("p", { class: "trouble", role: "alert" }, stage.message),
      this.retry(job), this.cancel(job));
  }
}
