// What the API sends, and the few shapes that all modules share.

type Child = VNode | string | number | null | undefined | false | Child[];
type Props = Record<string, unknown>;
interface VNode {
  tag: string;
  props: Props;
  children: (VNode | string)[];
}

/** What a view is opened with. It gives back the function that draws it. */
interface Visit {
  id: string;
  query: URLSearchParams;
  /** Aborted when the user leaves. */
  signal: AbortSignal;
}
type View = (visit: Visit) => () => Child;

interface List<T> {
  items: T[];
  total: number;
}
interface Resource<T> {
  data: T | null;
  error: string | null;
  /** When `data` came. */
  loadedAt: number;
  reload(): Promise<void>;
}

interface Spend {
  input_tokens: number;
  output_tokens: number;
  cost_nanos: number;
  calls: number;
  unpriced_calls?: number;
  estimated_tokens?: number;
}
interface Budget {
  max_tokens?: number;
  max_cost_nanos?: number;
  max_calls?: number;
  max_millis?: number;
}
interface Tally {
  runs: number;
  spent: Spend;
}
interface SpendReport extends Tally {
  days: (Tally & { unix_ms: number })[];
  names: Share[];
  models: Share[];
  labels?: Share[];
  label_keys: string[];
  others: Record<string, { count: number } | undefined>;
}
type Share = Tally & { name: string | null };
interface SharedBudget {
  name: string;
  caps: Budget;
  per: string | null;
  each: string | null;
  allowances: { value: string; spent: Spend; held: Spend }[];
  allowance_count: number;
}

interface RunFacts {
  id: string;
  name: string | null;
  kind: "team" | "factory" | "program";
  job: string | null;
  request: string | null;
  labels: Record<string, string>;
  thread: string | null;
  parent: { run_id: string; step: number } | null;
  started_unix_ms: number;
  state: string;
  spent: Spend;
}
interface RunRow extends RunFacts {
  is_asking: boolean;
}
interface Run extends RunFacts {
  elapsed_ms: number;
  updated_unix_ms: number;
  seq: number;
  resumes: number;
  budget: Budget;
  output: MarkdownNode[] | null;
  output_text: string | null;
  error: string | null;
  is_own: boolean;
  task: string | null;
  held: Spend;
  questions: Question[];
  open_questions: string[];
  entries: number;
  outside_steps: Spend;
  groups: Record<string, { turns: number; completed: number; stopped: number; spent: Spend }>;
  handoffs: { from: string; data: Record<string, unknown> }[];
  agents: number;
  lanes: Lane[];
  factory: Factory | null;
  damage: string | null;
}
interface Lane {
  agent: string;
  model: string;
  enforcement: string | null;
  spent: Spend;
  spans: { activity: string; start: number; end: number | null; entry: number }[];
}
type MarkdownNode =
  string | { tag: string; href?: string; start?: number; children: MarkdownNode[] };

interface ToolCall {
  name: string;
  arguments: string;
}
interface Question {
  id: string;
  agent: string;
  text: string;
  is_permission: boolean;
  call?: ToolCall;
}
type Verdict = "approve" | { deny: string } | { text: string };

interface Entry {
  position: number;
  place: number;
  group: string | null;
  unix_ms: number;
  agent: string | null;
  turn: Turn | null;
  items: Item[];
}
interface Turn {
  number: number;
  step: number | null;
  continues: boolean;
  model: string | null;
  status: string | null;
  spent: Spend;
  millis: number;
  is_reused: boolean;
  is_superseded: boolean;
}
interface HookDecided {
  hook: string;
  phase: string;
  subject: string;
  decision: { verdict: string; reason?: string; class?: string };
  mode: string;
  consequence: string;
}
interface Media {
  name: string;
  media_type: string;
  sha256: string;
  bytes: number;
  width?: number;
  height?: number;
  pages?: number;
}

type Item =
  | ({ type: "media" } & Media)
  | { type: "input" | "reasoning"; text: string }
  | { type: "reply"; markdown: MarkdownNode[]; text: string }
  | ({ type: "tool"; result: string | null; is_error: boolean } & ToolCall)
  | {
      type: "message";
      sender: string;
      recipient: string | null;
      markdown: MarkdownNode[];
      text: string;
    }
  | ({ type: "hook" } & HookDecided)
  | { type: "note"; kind: string; data: Record<string, unknown> | null }
  | { type: "remark"; text: string; is_trouble: boolean };

interface Message {
  role: string;
  parts: {
    text?: string;
    reasoning?: string;
    refusal?: string;
    tool_call?: ToolCall;
    media?: Media;
    tool_result?: { name: string; content: string; media?: Media[] };
  }[];
}
interface Prompt {
  model: string;
  temperature: number | null;
  max_output_tokens: number | null;
  system: string;
  pins: { id: number; content: string; label?: string; until_turn?: number }[];
  tools: { name: string; description: string; parameters: unknown }[];
  messages: Message[];
  schema: unknown;
}

/** Where a run's pane gets its content: the server, or the data of an export. */
interface RunSource {
  entries(window: { offset: number; limit: number; agent: string | null }): Promise<List<Entry>>;
  /** One of the prompts of a turn, and how many there are. */
  prompt(agent: string, turn: number, offset: number): Promise<List<Prompt>>;
  /** The bytes of an image or a PDF. */
  media(sha256: string): Promise<BlobPart>;
  /** The reply that is still arriving. */
  draft?(agent: string): MarkdownNode[] | undefined;
  actions?(run: Run): Child;
  notices?(run: Run): Child;
  fork?(run: Run, step: number): void;
}

interface Factory {
  plan: {
    goal: string;
    branch: string | null;
    waves: {
      id: string;
      agent: string;
      description: string;
      depends_on: string[];
      risk: string | null;
    }[][];
  } | null;
  tasks: { id: string; attempt: number; status: string; detail: string | null }[];
  reworks: Factory["tasks"];
  gates: Gate[];
}
interface Gate {
  wave: number;
  attempt: number;
  status: string;
  consensus: number | null;
  threshold: number | null;
  votes: { reviewer: string; approve: boolean | null; reason: string }[] | null;
  feedback: string | null;
  is_denied?: boolean;
}

interface Decision extends HookDecided {
  run: string;
  run_name: string | null;
  seq: number;
  unix_ms: number;
  agent: string | null;
  outcome: string;
  team: string;
  arguments: string | null;
  response: string | null;
}
interface Decisions extends List<Decision> {
  counts: {
    runs: number;
    agents: Record<string, { mode: string; outcomes: Record<string, number> }>;
    teams: Record<string, Decisions["counts"]["agents"]>;
    hooks: Record<string, number>;
    classes: Record<string, number>;
  };
}

type Setting = string | number | boolean | string[] | null;
type Table = Record<string, Setting | undefined>;
interface Settings {
  [key: string]: Setting | Table | Table[] | undefined;
  budget: Table;
  agents: Table[];
}
interface Team {
  id: string;
  path: string;
  revision: string;
  is_draft: boolean;
  settings: Settings | null;
  other_keys: string[];
  error: string | null;
}
interface Teams extends List<Team> {
  dir: string;
  default_model: string;
}

interface Profile {
  name: string;
  summary?: string;
  enforcement?: string | null;
  error?: string;
}
interface RemoteAgent {
  name: string;
  description: string | null;
  workers: {
    id: string;
    host: string;
    pid: number;
    last_seen_unix_ms: number;
    is_online: boolean;
  }[];
}
interface Health {
  is_healthy: boolean;
  error?: string | null;
  round_trip_ms?: number | null;
}
interface Task {
  id: string;
  status: string;
  from: string;
  to: string;
  priority: string;
  description: string;
  output: string | null;
  error: string | null;
  question: Question | null;
  run_id: string | null;
  is_abandoned: boolean;
  created_unix_ms: number;
}

type Marked = [side: "same" | "left" | "right", text: string][];
interface ComparedStep {
  agent: string;
  turn: number;
  step: number | null;
  model: string | null;
  spent: Spend;
  is_reused: boolean;
}
interface EqualSteps {
  type: "equal";
  count: number;
  steps: [ComparedStep, string][];
}
interface DifferentStep {
  type: "different";
  left: ComparedStep | null;
  right: ComparedStep | null;
  input: Marked;
  said: Marked;
}
interface Comparison extends List<EqualSteps | DifferentStep> {
  changes: { what: string; agents: string[]; text: Marked }[];
  result: Marked;
  differing: number;
}

interface ThreadSummary {
  name: string;
  messages: number;
  team: string;
  unix_ms: number;
}
interface ThreadMessage {
  run_id: string;
  unix_ms: number;
  request: string;
  speaker: string;
  output: string;
  markdown: MarkdownNode[];
}

interface Arm {
  name: string;
  cases: number;
  score: number | null;
  interval: [number, number] | null;
  tokens_per_run: number | null;
  usd_per_run: number | null;
  failures: number;
  capped: number;
}
interface Flip {
  id: unknown;
  score: number;
  run_id: string;
  against_score: number;
  against_run_id: string;
}
interface ArmComparison {
  arm: string;
  against: string;
  difference: number;
  interval: [number, number];
  verdict: string;
  flipped: Flip[];
}
interface Eval {
  done: number;
  planned: number;
  flips: number[];
  report: { summary: string; scorer: string; arms: Arm[]; comparisons: ArmComparison[] };
}
