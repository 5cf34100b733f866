// Numbers, times and names in words.

/** @type {State[]} */
export const states = ["ok", "failed", "timed_out", "lost", "blocked", "cancelled", "running", "waiting"];
/** @type {State[]} */
export const failureStates = ["failed", "timed_out", "lost"];

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const now = () => Date.now() / 1000;

/** @param {number} number */
export const count = number => whole.format(number);

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string} state */
export const stateName = state => state.replace("_", " ");

/** @param {Counts} counts */
export const failuresIn = counts => failureStates.reduce((sum, state) => sum + counts[state], 0);

/** @param {Counts} counts */
export const countsInWords = counts =>
  states.filter(state => counts[state] > 0).map(state => `${count(counts[state])} ${stateName(state)}`).join(", ");

/** @param {string} text @param {number} most */
export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(Math.max(seconds, 0) * 1000)}ms`;
  if (seconds < 9.95) return `${Number(seconds.toFixed(1))}s`;
  const all = Math.round(seconds);
  const pair = (/** @type {number} */ large, /** @type {number} */ small, /** @type {string} */ units) => {
    const rest = Math.floor((all % large) / small);
    return `${Math.floor(all / large)}${units[0]}${rest > 0 ? ` ${rest}${units[1]}` : ""}`;
  };
  if (all < 60) return `${all}s`;
  if (all < 3600) return pair(60, 1, "ms");
  return all < 86400 ? pair(3600, 60, "hm") : pair(86400, 3600, "dh");
}

/** @param {number} time */
export function moment(time) {
  const date = new Date(time * 1000);
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date);
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${Number((bytes / 1024 ** power).toFixed(1))}${"BKMGT"[power]}`;
}

/**
 * Without the sequences that colour a terminal, and with only the last state of a line that redraws itself.
 * @param {string} output
 */
export function plainOutput(output) {
  // eslint-disable-next-line no-control-regex
  const lines = output.replace(/\x1b\[[0-9;?]{0,32}[A-Za-z]/g, "").split("\n");
  return lines.map(line => line.split("\r").filter(Boolean).pop() ?? "").join("\n");
}
