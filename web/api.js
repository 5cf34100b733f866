// The token, requests, and the stream of events. Paths are relative, so a proxy can serve all this under a prefix.

const tokenKey = "taskbag-token";
// The gateway sends a comment more often than this, so a longer silence is a broken connection.
const longestSilence = 35_000;

export class Problem extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  get isPassing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** @param {unknown} error */
export const asProblem = error =>
  (error instanceof Problem ? error : new Problem(0, "The gateway does not answer."));

/** @param {number | string} idOrName */
export const jobPath = idOrName => `jobs/${encodeURIComponent(idOrName)}`;

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
export const forgetToken = () => sessionStorage.removeItem(tokenKey);

/**
 * Takes a token, or a link that has one.
 * @param {string} text
 */
export function keepToken(text) {
  const token = text.trim().replace(/^.*#token=/, "");
  if (/^[!-~]{1,200}$/.test(token)) sessionStorage.setItem(tokenKey, token);
  else forgetToken();
}

/** @param {string} method @param {string} path @param {AbortSignal} [signal] */
async function send(method, path, signal) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(tokenKey)}` };
  const response = await fetch(`v1/${path}`, { method, headers, signal, cache: "no-store", credentials: "omit" });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `The gateway answered ${response.status}.`);
}

/** @template T @param {string} path @param {AbortSignal} signal @returns {Promise<T>} */
export const get = async (path, signal) => (await send("GET", path, signal)).json();

/** @param {string} path */
export const post = async path => (await send("POST", path)).text();

/** @param {string} path @param {AbortSignal} signal */
async function* pieces(path, signal) {
  const { body } = await send("GET", path, signal);
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) yield piece.value;
  } finally {
    reader.cancel().catch(() => undefined);
  }
}

/**
 * The last `kept` characters of a text, of which it reads at most `most`.
 * @param {string} path @param {AbortSignal} signal @param {number} kept @param {number} most
 */
export async function getTail(path, signal, kept, most) {
  let text = "";
  let read = 0;
  for await (const piece of pieces(path, signal)) {
    text = (text + piece).slice(-kept);
    read += piece.length;
    if (read > most) break;
  }
  return { text, lacksStart: read > kept, lacksEnd: read > most };
}

/** @param {string} block @returns {News | null} */
function newsIn(block) {
  const kind = /^event: ?(.*)$/m.exec(block)?.[1];
  const data = () => JSON.parse(block.slice(block.indexOf("\ndata:") + "\ndata:".length));
  if (kind === "job") return { kind, job: data() };
  if (kind === "cluster") return { kind, leader: data().leader };
  return kind === "forgotten" || kind === "queues" || kind === "workers" || kind === "reset" ? { kind } : null;
}

/**
 * Follows the events until the stream ends or breaks. EventSource cannot send a token.
 * @param {AbortSignal} signal @param {(news: News) => void} hear
 */
export async function listen(signal, hear) {
  const line = new AbortController();
  const hangUp = () => line.abort();
  signal.addEventListener("abort", hangUp);
  let watchdog = setTimeout(hangUp, longestSilence);
  let rest = "";
  try {
    for await (const piece of pieces("events", line.signal)) {
      clearTimeout(watchdog);
      watchdog = setTimeout(hangUp, longestSilence);
      const blocks = (rest + piece).split("\n\n");
      rest = blocks.pop() ?? "";
      blocks.flatMap(block => newsIn(block) ?? []).forEach(hear);
    }
  } finally {
    clearTimeout(watchdog);
    signal.removeEventListener("abort", hangUp);
  }
}
