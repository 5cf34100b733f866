import { get } from "./api.js";
import { html, svg } from "./dom.js";
import { count, now, size } from "./format.js";
import { Source } from "./source.js";
import { address, command, empty, heading, loaded, name, note, pager, table } from "./widgets.js";

const queuesPerPage = 50;
const rateSeconds = 5;
const chartSeconds = 60;

/** What this page has seen of one queue. A queue stays as it is from one sample to the next. */
class History {
  constructor() {
    /** @type {{time: number, depth: number, put: number, finished: number}[]} */
    this.samples = [];
  }

  /** @param {Queue} queue */
  add({ ready, delayed, running, put, finished }) {
    const last = this.samples.at(-1);
    // The counters start again with a new server.
    if (last && (put < last.put || finished < last.finished)) this.samples = [];
    this.samples.push({ time: now(), depth: ready + delayed + running, put, finished });
    while ((this.samples[1]?.time ?? Infinity) < now() - chartSeconds) this.samples.shift();
    return this;
  }

  /** @param {number} time */
  at(time) {
    return this.samples.filter(sample => sample.time <= time).pop();
  }

  /** @param {"put" | "finished"} counter */
  rate(counter) {
    const [first, last] = [this.at(now() - rateSeconds) ?? this.samples[0], this.samples.at(-1)];
    if (!first || !last) return "";
    const rate = (last[counter] - first[counter]) / Math.min(Math.max(now() - first.time, 1), rateSeconds);
    return rate > 0 && rate < 10 ? rate.toFixed(1) : count(rate);
  }

  chart() {
    const most = Math.max(...this.samples.map(sample => sample.depth), 1);
    const xOf = (/** @type {number} */ time) => Math.max(chartSeconds - (now() - time), 0).toFixed(1);
    const steps = this.samples.map(({ time, depth }) => `H${xOf(time)}V${(23 - (21 * depth) / most).toFixed(1)}`);
    const d = `M${xOf(this.samples[0]?.time ?? now())} 24${steps.join("")}H${chartSeconds}V24Z`;
    return svg("svg", { class: "spark", viewBox: `0 0 ${chartSeconds} 24`, preserveAspectRatio: "none",
      role: "img", "aria-label": `Up to ${count(most)} tasks` }, svg("path", { d }));
  }
}

/** @type {import("./widgets.js").Column<Queue & {history: History}>[]} */
const columns = [
  ["Queue", "wide", queue => name(queue.name)],
  ["Depth, last minute", "grow minor", queue => queue.history.chart()],
  ["Ready", "number", queue => count(queue.ready)],
  ["Delayed", "number minor", queue => count(queue.delayed)],
  ["Running", "number minor", queue => count(queue.running)],
  ["Dead", "number", queue => html("span", { class: queue.dead > 0 && "trouble" }, count(queue.dead))],
  ["In/s", "number", queue => queue.history.rate("put")],
  ["Out/s", "number", queue => queue.history.rate("finished")],
  ["Size", "number minor", queue => size(queue.bytes)],
];

/** @param {Visit} visit @returns {Page} */
export function queuesPage(visit) {
  const after = visit.query.get("after");
  /** @type {Map<string, History>} */
  let histories = new Map();
  const source = new Source(visit, async () => {
    /** @type {{queues: Queue[], next: string | null}} */
    const page = await get(address("queues", { with_emptied: 1, after }), visit.signal);
    const queues = page.queues.slice(0, queuesPerPage).map(queue =>
      ({ ...queue, history: (histories.get(queue.name) ?? new History()).add(queue) }));
    histories = new Map(queues.map(queue => [queue.name, queue.history]));
    const hasMore = page.next !== null || page.queues.length > queuesPerPage;
    return { queues, next: hasMore && address("queues", { after: queues.at(-1)?.name }) };
  });
  return {
    title: () => "Queues",
    hear: news => (news.kind === "queues" || news.kind === "reset") && source.refresh(),
    draw: () => [heading("Queues"), loaded(source, ({ queues, next }) => [
      queues.length > 0 ? html("div", { class: "card" }, table(queues, queue => queue.name, columns))
        : empty("No queues here", note("A queue appears with its first task. Try:"),
          command("echo hello | taskbag put greetings")),
      queues.some(queue => queue.dead > 0) && note("A dead task has used up its retries. ",
        command("taskbag queue show QUEUE"), " says why, and ",
        command("taskbag queue requeue QUEUE"), " puts it back."),
      pager(["First queues", after !== null && "queues"], ["Next queues", next]),
    ])],
  };
}
