// An event as a row that unfolds.

import { badge, h, runLink, tone } from "./parts.js";

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 1));
const secretsOf = (event) => [event.detail?.arguments?.secrets ?? []].flat().map(asText);

function note({ kind, verdict, detail }) {
  if (kind === "approval") return [detail?.choice !== "deny" && detail?.choice, `by ${detail?.by?.user}, ${detail?.by?.via}`].filter(Boolean).join(", ");
  return verdict === "allow" ? undefined : detail?.reason && asText(detail.reason).split(". ")[0];
}

function facts(event) {
  const { seq, time, kind, machine, workspace, summary, hash } = event;
  const detail = typeof event.detail === "object" ? event.detail : { detail: event.detail };
  const all = [...Object.entries({ event: `${seq} (${kind})`, time, machine, workspace, summary }), ...Object.entries(detail), ["hash", hash]];
  const rows = all.filter(([, value]) => value != null).flatMap(([name, value]) => [h("dt", name), h("dd", asText(value))]);
  return h("dl.facts", event.run && [h("dt", "run"), h("dd", runLink(event.run))], rows);
}

export function eventRow(event, times = 1) {
  const time = new Date(event.time);
  const isToday = time.toDateString() === new Date().toDateString();
  const clock = time.toLocaleString("en-GB", isToday ? { timeStyle: "medium" } : { month: "short", day: "numeric" });
  const why = note(event);
  const row = h(
    `details.event.${tone(event.verdict)}`,
    h(
      "summary",
      { "data-stop": "" },
      h("time", { datetime: event.time, title: time.toLocaleString() }, clock),
      h("span.dot"),
      h("span.action", event.action),
      h("span.what", h("code", event.summary), why && h("small", why)),
      h(
        "span.marks",
        secretsOf(event).map((name) => h("span.badge.secret", name)),
        times > 1 && h("span.times", `×${times}`),
        badge(event.verdict, event.verdict ?? event.kind),
      ),
    ),
  );
  row.addEventListener("toggle", () => row.append(facts(event)), { once: true });
  return row;
}
