import { get } from "./api.js";
import { html } from "./dom.js";
import { count, counted, shortened, size } from "./format.js";
import { Source } from "./source.js";
import { address, badge, command, empty, heading, loaded, meter, name, note, pager, table } from "./widgets.js";

const workersPerPage = 100;

/** @param {BagWorker} worker */
function offers({ queues, resources, used }) {
  if (queues.length > 0) return `takes from ${queues.join(", ")}`;
  return Object.entries(resources).map(([resource, amount]) => {
    const format = resource === "memory" ? size : count;
    return `${format(Object.hasOwn(used, resource) ? used[resource] ?? 0 : 0)} of ${format(amount)} ${resource}`;
  }).join(", ");
}

/** @type {import("./widgets.js").Column<BagWorker>[]} */
const columns = [
  ["Worker", "wide", worker => [name(worker.name), worker.group && html("small", {}, name(worker.group))]],
  ["State", "", worker => badge(worker.state === "busy" ? "running" : "waiting", worker.state)],
  ["In use", "grow", worker => [
    Boolean(worker.resources.cores) && meter((worker.used.cores ?? 0) / (worker.resources.cores ?? 1)),
    html("small", {}, name(shortened(offers(worker), 300))),
  ]],
  ["Running", "number", worker => count(worker.running)],
];

/** @param {Visit} visit @returns {Page} */
export function workersPage(visit) {
  const from = Number(visit.query.get("from")) || 0;
  /** @type {Source<{workers: BagWorker[]}>} */
  const source = new Source(visit, () => get("workers", visit.signal));

  function draw(/** @type {{workers: BagWorker[]}} */ { workers }) {
    if (workers.length === 0) {
      return visit.abilities().has_server
        ? empty("No workers", note("Tasks wait until one joins. Start one with:"), command("taskbag worker"))
        : empty("No workers", note("With no server, each ", command("taskbag run"), " brings its own while it lasts."));
    }
    const sum = (/** @type {"used" | "resources"} */ kind) =>
      workers.reduce((cores, worker) => cores + (worker[kind].cores ?? 0), 0);
    const next = from + workersPerPage;
    return [
      note(counted(workers.length, "worker"),
        `, with ${count(sum("used"))} of ${counted(sum("resources"), "core")} in use`),
      html("div", { class: "card" }, table(workers.slice(from, next), worker => worker.name, columns)),
      pager(["First workers", from > 0 && "workers"],
        ["Next workers", next < workers.length && address("workers", { from: next })]),
    ];
  }

  return {
    title: () => "Workers",
    hear: news => (news.kind === "workers" || news.kind === "reset") && source.refresh(),
    draw: () => [heading("Workers"), loaded(source, draw)],
  };
}
