// Signs in, keeps the stream of events open, and shows the page that the address names.
import { asProblem, forgetToken, get, hasToken, keepToken, listen } from "./api.js";
import { html, patch } from "./dom.js";
import { failuresPage } from "./failures_page.js";
import { JobPage } from "./job_page.js";
import { jobsPage } from "./jobs_page.js";
import { nodesPage } from "./nodes_page.js";
import { queuesPage } from "./queues_page.js";
import { pause } from "./source.js";
import { ask, command, note } from "./widgets.js";
import { workersPage } from "./workers_page.js";

const sections = new Map([
  ["jobs", jobsPage], ["failures", failuresPage], ["queues", queuesPage],
  ["workers", workersPage], ["nodes", nodesPage],
]);
const drawingPause = 50;
const longestPause = 4000;

/** @type {Abilities | null} */
let abilities = null;
/** @type {"connecting" | "live" | "lost"} */
let connection = "connecting";
let hasLeader = true;
let trouble = "";
let listening = new AbortController();
/** @type {{path: string, section: string, page: Page, visit: Visit, leaving: AbortController} | null} */
let current = null;
let isDrawDue = false;

/** @param {string} [refusal] */
function signOut(refusal = "") {
  forgetToken();
  trouble = refusal;
  start();
}

/** @param {string} token */
function signIn(token) {
  keepToken(token);
  trouble = hasToken() ? "" : "That is not a token.";
  start();
}

const drawSignIn = () => html("main", { class: "card sign-in", "data-key": "sign-in" },
  html("h1", {}, "Sign in"),
  trouble && html("p", { class: "trouble", role: "alert" }, trouble),
  html("p", {}, "Open the link that ", command("taskbag dashboard"), " prints, or make a token and paste it here:"),
  html("p", {}, command("taskbag token create --scope read")),
  ask("Token", "Sign in", signIn, { type: "password", required: true, autofocus: true }),
  note("With the scope control, you can also retry and cancel. This tab keeps the token until you close it."));

function draw() {
  isDrawDue = false;
  const tabs = [...sections.keys()].map(section =>
    html("a", { href: `#/${section}`, "aria-current": section === current?.section && "page" }, section));
  const state = connection === "live" && !hasLeader ? "lost" : connection;
  const status = { connecting: "Connecting", live: "Live", lost: "Not connected" }[state];
  const cause = connection === "lost" ? trouble : "No server answers the gateway.";
  patch(document.body, html("body", {},
    html("header", { class: "top" },
      html("span", { class: "brand" }, "taskbag"),
      current && [
        html("nav", { "aria-label": "Sections" }, tabs),
        html("span", { class: `status ${state}`, role: "status" }, status,
          state === "live" && abilities?.may_control === false && ", read only"),
        html("button", { class: "quiet", onclick: () => signOut() }, "Sign out"),
      ]),
    current && state === "lost" && html("p", { class: "banner", role: "alert" },
      `The connection is lost, so this page may be out of date. ${cause} Trying again…`),
    current ? html("main", { "data-key": current.path }, current.page.draw()) : drawSignIn()));
  document.title = `${current?.page.title() ?? "Sign in"} · taskbag`;
}

function redraw() {
  if (!isDrawDue) setTimeout(draw, drawingPause);
  isDrawDue = true;
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function navigate() {
  const [path = "", search] = location.hash.slice(2).split("?");
  const query = new URLSearchParams(search);
  if (current?.path === path && current.page.requery) {
    current.visit.query = query;
    current.page.requery();
    return redraw();
  }
  const isFirst = !current;
  current?.leaving.abort();
  const leaving = new AbortController();
  const known = () => abilities ?? { may_control: false, has_server: true };
  const visit = { query, signal: leaving.signal, abilities: known, redraw };
  const [first = "", job] = path.split("/");
  const section = sections.has(first) ? first : "jobs";
  const page = first === "jobs" && job ? new JobPage(visit, decoded(job)) : (sections.get(section) ?? jobsPage)(visit);
  current = { path, section, page, visit, leaving };
  if (connection !== "connecting") page.hear({ kind: "reset" });
  draw();
  if (!isFirst) document.querySelector("h1")?.focus();
}

/** @param {News} news @param {AbortSignal} signal */
async function hear(news, signal) {
  // The gateway may be there while its bag is not.
  if (news.kind === "cluster" || news.kind === "reset") hasLeader = news.kind !== "cluster" || news.leader !== null;
  connection = "live";
  current?.page.hear(news);
  redraw();
  if (news.kind !== "reset") return;
  abilities = await get("dashboard", signal).catch(() => abilities);
  redraw();
}

/** @param {AbortSignal} signal */
async function stayConnected(signal) {
  for (let wait = 0; !signal.aborted; wait = Math.min(2 * wait + 100, longestPause)) {
    const problem = await listen(signal, news => hear(news, signal)).then(() => null, asProblem);
    if (signal.aborted) return;
    if (problem?.status === 401 || problem?.status === 403) return signOut(problem.message);
    if (connection === "live") wait = 0;
    // A stream that merely ended is opened again without a word.
    connection = connection === "live" && !problem ? "connecting" : "lost";
    trouble = problem?.message ?? "";
    redraw();
    await pause(wait);
  }
}

// A browser allows six connections to a host, so a tab that is out of sight gives its stream up.
function followWhileVisible() {
  listening.abort();
  listening = new AbortController();
  connection = "connecting";
  if (hasToken() && !document.hidden) stayConnected(listening.signal);
}

function start() {
  current?.leaving.abort();
  current = null;
  abilities = null;
  followWhileVisible();
  if (hasToken()) navigate();
  else draw();
}

function takeTokenFromLink() {
  const { hash } = location;
  if (!hash.startsWith("#token=")) return false;
  history.replaceState(null, "", "#/jobs");
  signIn(hash);
  return true;
}

addEventListener("hashchange", () => takeTokenFromLink() || (hasToken() && navigate()));
addEventListener("resize", redraw);
document.addEventListener("visibilitychange", followWhileVisible);
// Times and rates move on with the clock. This sends no request.
setInterval(() => document.hidden || redraw(), 1000);
if (!takeTokenFromLink()) start();
