// What the API sends, as far as the pages read it, and what a page is. Times are seconds since the epoch.

type State = "ok" | "failed" | "timed_out" | "lost" | "blocked" | "cancelled" | "running" | "waiting";
type Counts = Record<State, number>;

interface Job extends Counts {
  id: number;
  name: string;
  total: number;
  submitted: number;
  ended: number | null;
  share: number;
  projected_end: number | null;
  notes: string[];
}

interface Attempt {
  index: number;
  task: string;
  state: State;
  started: number | null;
  ended: number | null;
}

interface Task extends Attempt {
  params: Record<string, string>;
  attempts: number;
  worker: string | null;
  cause: string | null;
  reason: string | null;
}

interface Log {
  text: string;
  lacksStart: boolean;
  lacksEnd: boolean;
}

interface TaskWithLog {
  task: Task;
  log: Log | Error;
}

interface TaskPage {
  tasks: Task[];
  next: number | null;
}

interface Stage extends Counts {
  name: string;
  total: number;
  first_level: number;
  last_level: number;
  parents: number[];
}

interface Overview {
  total: number;
  covered: number;
  stride: number;
  tasks: (Attempt & { level?: number; parents?: number[] })[];
  stages: Stage[];
}

interface Queue {
  name: string;
  ready: number;
  delayed: number;
  running: number;
  dead: number;
  bytes: number;
  put: number;
  finished: number;
}

interface BagWorker {
  name: string;
  group: string | null;
  state: string;
  running: number;
  resources: Record<string, number>;
  used: Record<string, number>;
  queues: string[];
}

interface BagNode {
  name: string;
  address: string;
  role: string;
  epoch: number | null;
  trouble: string | null;
}

interface Abilities {
  may_control: boolean;
  has_server: boolean;
}

type News =
  | { kind: "job"; job: Job }
  | { kind: "cluster"; leader: string | null }
  | { kind: "forgotten" | "queues" | "workers" | "reset" };

type Child = Node | string | number | null | undefined | false | Child[];

/** What a page is given. Its signal is aborted when the user leaves it. */
interface Visit {
  query: URLSearchParams;
  signal: AbortSignal;
  abilities(): Abilities;
  redraw(): void;
}

interface Page {
  title(): string;
  draw(): Child;
  /** It loads on the first `reset`. */
  hear(news: News): void;
  /** For a page that can follow a change of its query without starting afresh. */
  requery?(): void;
}
