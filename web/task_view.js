// One task's parameters and output.
import { asProblem, getTail } from "./api.js";
import { html } from "./dom.js";
import { count, duration, now, plainOutput, shortened } from "./format.js";
import { command, note } from "./widgets.js";

const mostRead = 16_000_000;

/** @param {Task} task @param {number} most */
export const parameters = (task, most) =>
  shortened(Object.entries(task.params).map(([key, value]) => `${key}=${value}`)
    .filter(pair => !task.task.includes(pair)).join(", "), most);

/** @param {Attempt} task */
export const runtime = task =>
  (task.started === null || task.state === "waiting" ? "" : duration((task.ended ?? now()) - task.started));

/** @param {string} jobPath @param {Task} task @param {AbortSignal} signal @param {number} kept */
export const loadLog = (jobPath, task, signal, kept) =>
  getTail(`${jobPath}/tasks/${encodeURIComponent(task.task)}/log`, signal, kept, mostRead).catch(asProblem);

/** @param {Job} job @param {TaskWithLog} output */
export function drawLog(job, { task, log }) {
  if (log instanceof Error) return note(log.message);
  const { text, lacksStart, lacksEnd } = log;
  if (text === "") return note(task.attempts === 0 ? "It has not started." : "It has written nothing.");
  const word = /^\w[\w.-]*$/.test(task.task) ? task.task : `-- '${task.task.replaceAll("'", "'\\''")}'`;
  return [
    html("div", { class: "log", tabindex: 0, role: "region", "aria-label": "Output" },
      html("pre", {}, plainOutput(text))),
    lacksStart && note(lacksEnd ? `This is the end of its first ${count(mostRead / 1e6)} MB. ` : "This is the end. ",
      "For all of it: ", command(`taskbag log ${job.id} ${word}`)),
  ];
}
