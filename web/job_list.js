import { get } from "./api.js";
import { Source } from "./source.js";
import { address } from "./widgets.js";

/**
 * One page of jobs, newest first, which the events keep up to date.
 * @extends {Source<{jobs: Job[], more: boolean}>}
 */
export class JobList extends Source {
  /** @param {Visit} visit @param {number} limit */
  constructor(visit, limit) {
    const before = visit.query.get("before");
    super(visit, async () => {
      this.isLoading = true;
      /** @type {{jobs: Job[], next: number | null}} */
      const page = await get(address("jobs", { limit, before }), visit.signal);
      this.isLoading = false;
      return { jobs: page.jobs, more: page.next !== null };
    });
    this.isLoading = false;
    this.limit = limit;
    this.before = before === null ? Infinity : Number(before);
  }

  /** @param {News} news */
  hear(news) {
    if (news.kind === "reset") this.hurry();
    if (news.kind === "forgotten") this.refresh();
    if (news.kind !== "job" || news.job.id >= this.before) return;
    // The page on its way may be older than this event.
    if (this.isLoading) this.refresh();
    if (!this.value) return;
    const jobs = [news.job, ...this.value.jobs.filter(job => job.id !== news.job.id)].sort((a, b) => b.id - a.id);
    this.value = { jobs: jobs.slice(0, this.limit), more: this.value.more || jobs.length > this.limit };
  }

  /** @param {string} path @returns {[string, string | false][]} */
  steps(path) {
    const older = this.value?.more === true && address(path, { before: this.value.jobs.at(-1)?.id });
    return [["Newest jobs", this.before !== Infinity && path], ["Older jobs", older]];
  }
}
