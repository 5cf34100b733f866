import { asProblem } from "./api.js";

const shortestRest = 300;
const restAfterTrouble = 2000;
// So that an open page keeps the bag busy for a tenth of the time at most, however large its job is.
const restPerWork = 9;

/** @param {number} milliseconds */
export const pause = milliseconds => new Promise(resolve => { setTimeout(resolve, milliseconds); });

/**
 * Something that a page loads, and loads again when an event says that it has changed: one request at a time.
 * @template T
 */
export class Source {
  /** @param {Visit} visit @param {() => Promise<T>} load */
  constructor(visit, load) {
    this.visit = visit;
    this.load = load;
    /** @type {T | undefined} */
    this.value = undefined;
    /** @type {import("./api.js").Problem | undefined} */
    this.problem = undefined;
    this.isStale = false;
    this.isBusy = false;
    /** @type {(value?: unknown) => void} */
    this.wake = () => undefined;
  }

  async refresh() {
    this.isStale = true;
    if (this.isBusy) return;
    this.isBusy = true;
    while (this.isStale && !this.visit.signal.aborted) {
      this.isStale = false;
      const hurried = new Promise(resolve => { this.wake = resolve; });
      await Promise.race([pause(await this.loadOnce()), hurried]);
    }
    this.isBusy = false;
  }

  /** For what the user waits for: it skips the rest between two loads. */
  hurry() {
    this.wake();
    this.refresh();
  }

  /** Returns how long to rest. */
  async loadOnce() {
    const start = performance.now();
    try {
      this.value = await this.load();
      this.problem = undefined;
      return Math.max(shortestRest, restPerWork * (performance.now() - start));
    } catch (error) {
      this.problem = asProblem(error);
      if (this.problem.isPassing) this.isStale = true;
      else this.value = undefined;
      return restAfterTrouble;
    } finally {
      this.visit.redraw();
    }
  }
}
