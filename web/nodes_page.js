import { get } from "./api.js";
import { html } from "./dom.js";
import { Source } from "./source.js";
import { badge, command, empty, heading, loaded, name, note, table } from "./widgets.js";

/** @type {Record<string, State>} */
const colours = { leader: "ok", follower: "running", candidate: "timed_out", down: "failed" };

/** @type {import("./widgets.js").Column<BagNode>[]} */
const columns = [
  ["Node", "wide", node => name(node.name)],
  ["Role", "", node => badge(colours[node.role] ?? "waiting", node.role)],
  ["Address", "grow", node => [node.address, node.trouble && html("small", { class: "warning" }, node.trouble)]],
  ["Epoch", "number minor", node => node.epoch],
];

/** @param {Visit} visit @returns {Page} */
export function nodesPage(visit) {
  /** @type {Source<{nodes: BagNode[]}>} */
  const source = new Source(visit, () => get("cluster", visit.signal));

  function draw(/** @type {{nodes: BagNode[]}} */ { nodes }) {
    if (!visit.abilities().has_server) {
      return empty("No server", note("Commands open this bag themselves. To run jobs in the background, start:"),
        command("taskbag server"));
    }
    return [
      nodes.every(node => node.role !== "leader") &&
        html("p", { class: "warning" }, "No node leads. A majority of them must be up, and reach each other."),
      html("div", { class: "card" }, table(nodes, node => node.name, columns)),
      nodes.length === 1 && note("This is the only server. Three keep a bag going when one fails: see ",
        command("taskbag cluster --help")),
    ];
  }

  return {
    title: () => "Nodes",
    hear: news => (news.kind === "cluster" || news.kind === "reset") && source.refresh(),
    draw: () => [heading("Nodes"), loaded(source, draw)],
  };
}
