// The parts of the API's answers that the page reads. docs/results.md explains the fields.

export interface Figure {
  estimate: number;
  low: number;
  high: number;
}

export interface Statistic extends Figure {
  at_least?: boolean;
  at_most?: boolean;
  coarse?: boolean;
}

export interface Value extends Figure {
  value: string;
  detected: boolean;
  censored?: boolean;
  out_of?: number;
  share: Figure & { of: "reports" | "group" | "found" };
}

export interface Summary {
  mean: Statistic;
  quantiles: (Statistic & { rank: number })[] | null;
}

export interface Group {
  dimensions: Record<string, string>;
  total: Value;
  values: Value[] | null;
  summary?: Summary;
}

export interface State {
  final: boolean;
  incomplete?: boolean;
  too_small?: boolean;
}

export interface Histogram extends State {
  type?: Metric["type"];
  window_start: string;
  window_end: string;
  min_batch?: number;
  reports: number;
  mechanism: string;
  epsilon: number;
  values: Value[];
  other?: Value;
  sum?: Value;
  summary?: Summary;
  dimensions?: string[];
  groups?: Group[];
  guarantee?: { epsilon_inf?: number; min_crowd?: number; change_epsilon?: number };
  omitted?: { reports: number }[];
  listed: number;
  matches: number;
  guarantee_text?: string;
  notes?: string[];
}

export interface MetricWindow {
  id: string;
  start: string;
  end: string;
  latest?: boolean;
}

export interface Metric {
  name: string;
  description?: string;
  type: "boolean" | "enum" | "string" | "number" | "set" | "mean";
  min_batch: number;
  live: boolean;
  crowd?: boolean;
  memoized?: boolean;
  dimensions?: { name: string; values: string[] | null }[] | null;
  latest?: (State & { start: string; end: string; reports: number }) | null;
}

export interface TrendPoint extends MetricWindow, State {
  values: Value[] | null;
  statistics?: Record<string, Statistic>;
}

export interface Side extends Statistic {
  window_start: string;
  window_end: string;
  reports: number;
  unknown?: boolean;
}

export interface Comparison extends State {
  statistic: string;
  a: Side;
  b: Side;
  difference: Statistic;
  ratio?: Statistic;
  verdict: "higher" | "lower" | "unclear";
  verdict_text: string;
  notes?: string[];
}

export interface UsagePeriod extends State {
  start: string;
}

export interface ActiveDevices extends UsagePeriod {
  active: number;
  new: Figure;
}

export interface Cohort extends UsagePeriod {
  size: Figure;
  retained: (UsagePeriod & { week: number; share: Figure })[];
}

export interface Usage {
  daily: ActiveDevices[];
  weekly: ActiveDevices[];
  monthly: ActiveDevices[];
  crash_free: (UsagePeriod & { share: Figure })[];
  cohorts: Cohort[];
}

export interface Health {
  aggregators: number;
  sources: { name: string; ok: boolean; watermark_age_seconds: number }[];
}

export interface Epsilons {
  report_epsilon: number;
  daily_epsilon: number;
  unchanging_epsilon: number;
  year_epsilon: number;
}

export interface AuditedMetric extends Epsilons {
  metric: string;
  purpose?: string;
  owner?: string;
  expires?: string;
  expired?: boolean;
  type: string;
  mechanism: string;
  memoized: boolean;
  without_noise: string;
  reveals: string;
}

export interface Audit {
  metrics: AuditedMetric[] | null;
  totals: Epsilons;
  caps: { report: number; daily: number; lifetime: number };
  who_learns_what: { party: string; learns: string }[];
}

/** The answer of each endpoint, by the last part of its path. */
export interface Answers {
  metrics: Metric[];
  usage: Usage;
  audit: Audit;
  health: Health;
  windows: MetricWindow[];
  histogram: Histogram;
  trend: TrendPoint[];
  compare: Comparison;
}

/** Parameters of a request or an address. A list repeats its parameter, and undefined leaves it out. */
export type Query = Record<string, string | number | string[] | undefined>;

/** What every view of a metric starts from. */
export interface MetricContext {
  metric: Metric;
  windows: MetricWindow[];
  /** The chosen window or range, as parameters of the API. */
  period: { window?: string; from?: string; to?: string };
  address: URLSearchParams;
  signal: AbortSignal;
}

export type Child = Node | string | false | null | undefined | Child[];
