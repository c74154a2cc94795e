// Searching the ledger, under the state of its chain.

import { counted, empty, get, h, heading, paged, post, reconcile, when } from "./parts.js";
import { eventRow } from "./events.js";

const MENUS = {
  action: { "": "Any action", shell: "Commands", net: "Network", fs: "File access", git: "Git", mcp: "MCP tools", tool: "Other tools", run: "Runs", files: "File changes", secret: "Secrets" },
  verdict: { "": "Any verdict", allow: "Allowed", ask: "Asked", deny: "Refused", approved: "Approved by you", denied: "Denied by you", failed: "Failed" },
  hours: { "": "Any time", 1: "Last hour", 24: "Last day", 168: "Last week", 720: "Last month" },
};

function describe({ head, check }) {
  if (check.state === "checking") return ["plain", "Verifying the chain…", []];
  if (check.state === "broken") return ["bad", "The chain is broken", [check.why]];
  if (check.state !== "intact") return ["warn", "The chain cannot be verified", [check.why]];
  const newer = head && head.last > check.last ? `, ${counted(head.last - check.last, "new one")} since` : "";
  return ["good", "The chain is intact", [`${counted(check.events, "event")} verified `, when(check.at), newer, head && ` · key ${head.key.slice(0, 16)}…`]];
}

export function ledger() {
  const [state, rows] = [h("div"), h("div.card.rows")];
  const show = (chain) => {
    const [tone, title, line] = describe(chain);
    status.className = `card chain ${tone}`;
    state.replaceChildren(h("strong", title), h("small", line));
  };
  const status = h("div", h("span.dot"), state, h("button", { onclick: () => post("chain").then(show) }, "Verify again"));
  const menu = ([name, options]) =>
    h("select", { name, "aria-label": options[""] }, Object.entries(options).sort(([a], [b]) => !!a - !!b).map(([value, text]) => h("option", { value }, text)));
  const filters = h(
    "form.filters",
    { oninput: () => pages.restart(), onsubmit: (event) => event.preventDefault() },
    h("input", { name: "text", type: "search", placeholder: "Search commands, hosts and paths", "aria-label": "Search" }),
    Object.entries(MENUS).map(menu),
  );
  const fields = () => {
    const { hours, ...rest } = Object.fromEntries(new FormData(filters));
    return { ...rest, since: hours && new Date(Date.now() - hours * 3600e3).toISOString() };
  };
  const none = empty("No event matches", "Try fewer filters.");
  const pages = paged("events", fields, "Search older events", (events, next) => {
    reconcile(rows, events, (event) => event.hash, eventRow);
    none.hidden = events.length > 0;
    none.lastChild.textContent = next ? `The search has gone back as far as event ${next.toLocaleString()}.` : "Try fewer filters.";
  });
  return {
    element: h("section", heading("Ledger", "Every decision, approval and outcome, in one signed chain."), status, filters, rows, none, pages.more),
    refresh: () => Promise.all([get("chain").then(show), pages.refresh()]),
  };
}
