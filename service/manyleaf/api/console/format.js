export function number(value, digits = 4) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e15)) return value.toExponential(digits - 2);
  const precision =
    size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return value.toLocaleString("en", precision);
}

export const signed = (value) => (value < 0 ? "−" : "+") + number(Math.abs(value), 3);
export const percent = (share, digits = 0) => `${(share * 100).toFixed(digits)}%`;
export const count = (amount, noun) =>
  `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
export const when = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const metricName = (metric) =>
  ({ rmse: "RMSE", mae: "MAE", r2: "R²", auc: "AUC", f1: "F1", ndcg: "NDCG" })[metric] ??
  metric.replaceAll("_", " ");

export function cell(value) {
  if (value === null) return "missing";
  return typeof value === "number" ? number(value) : String(value);
}

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), 3);
  return `${number(size / 1000 ** power, 3)} ${["B", "kB", "MB", "GB"][power]}`;
}

export function duration(seconds) {
  if (seconds < 90) return `${number(seconds, 2)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${number(seconds / 3600, 2)} h`;
}
