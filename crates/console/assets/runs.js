// The list of runs, and one run as a timeline.

import { badge, empty, get, h, heading, lasted, paged, project, reconcile, when } from "./parts.js";
import { eventRow } from "./events.js";
import { cards } from "./inbox.js";

const VIEWS = {
  Everything: {},
  Commands: { action: "shell" },
  Network: { action: "net" },
  Refusals: { verdict: "deny" },
  Approvals: { kind: "approval" },
  Files: { kind: "files" },
};

const ending = (end) =>
  end ? badge(end.verdict, end.verdict === "failed" ? `exit ${end.detail?.status}` : end.verdict) : badge("", "not ended");

function runRow({ start, end, refused }) {
  return h(
    "a.run",
    { href: `#runs/${encodeURIComponent(start.run)}`, "data-stop": "" },
    h("span.what", h("code", start.summary), h("small", start.machine && `${start.machine} · `, project(start.workspace), " · ", when(start.time), end && ` · ${lasted(start.time, end.time)}`)),
    h("span.marks", refused > 0 && badge("deny", `${refused < 100 ? refused : "99+"} refused`), ending(end)),
  );
}

function list() {
  const rows = h("div.card.rows");
  const none = empty("No runs yet", "Start one with pinfold run, and watch it here.");
  const { more, refresh } = paged("runs", () => ({}), "Older runs", (runs) => {
    reconcile(rows, runs, ({ start, end, refused }) => `${start.hash} ${end?.seq} ${refused}`, runRow);
    none.hidden = runs.length > 0;
  });
  return { element: h("section", heading("Runs", "What each agent did, newest first."), rows, none, more), refresh };
}

/** Oldest first, with each streak of equal events as one. */
function streaks(events) {
  const all = [];
  for (const event of events.toReversed()) {
    const last = all.at(-1);
    const repeats = last && ["kind", "action", "verdict", "summary"].every((key) => last.event[key] === event[key]);
    if (repeats) last.times++;
    else all.push({ event, times: 1 });
  }
  return all;
}

function tile([[one, many], { count, names, is_partial }]) {
  const list = names.join(", ") || "none";
  return h("div.tile.card", h("strong", `${count}${is_partial ? "+" : ""}`), h("span", count === 1 ? one : many), h("small", { title: list }, list));
}

const tiles = ({ commands, hosts, secrets, refused }) =>
  [
    [["command", "commands"], commands],
    [["host", "hosts"], hosts],
    [["secret used", "secrets used"], secrets],
    [["refusal", "refusals"], refused],
  ].map(tile);

function changes(run) {
  const kindOf = (line) => (/^(diff|\+\+\+|---) /.test(line) ? "file" : { "+": "added", "-": "removed", "@": "hunk" }[line[0]] ?? "same");
  const fold = h("details.card.changes", h("summary", { "data-stop": "" }, "File changes"));
  const load = async () => {
    const text = await get("diff", { run }).then(({ diff }) => diff || "No file was changed.", (error) => error.message);
    fold.querySelector("pre")?.remove();
    fold.append(h("pre", text.trimEnd().split("\n").map((line) => h(`span.${kindOf(line)}`, `${line}\n`))));
  };
  fold.addEventListener("toggle", () => fold.open && load());
  return fold;
}

function timeline(run) {
  let view = "Everything";
  const [title, summary, rows] = [h("div.heading"), h("div.tiles"), h("div.card.rows.timeline")];
  const [asks, showAsks] = cards();
  const none = empty("Nothing of this kind", "No such event is recorded for this run.");
  const pages = paged("events", () => ({ run, ...VIEWS[view] }), "Earlier events", (events) => {
    reconcile(rows, streaks(events), ({ event, times }) => `${event.seq} ${times}`, ({ event, times }) => eventRow(event, times));
    none.hidden = events.length > 0;
  });
  const choose = (name) => {
    view = name;
    for (const tab of tabs.children) tab.ariaPressed = tab.textContent === name;
    pages.restart();
  };
  const tabs = h("div.tabs", Object.keys(VIEWS).map((name) => h("button", { "aria-pressed": name === view, onclick: () => choose(name) }, name)));
  return {
    element: h("section", title, summary, asks, tabs, pages.more, rows, none, changes(run)),
    async refresh(pending) {
      showAsks(pending.filter(({ ask }) => ask.run === run));
      const [{ start, end, ...tallies }] = await Promise.all([get("run", { run }), pages.refresh()]);
      summary.replaceChildren(...tiles(tallies));
      title.replaceChildren(
        h("h1", h("code", start?.summary ?? `run ${run}`), start && ending(end)),
        h("p", start ? [start.workspace, " · started ", when(start.time), end && ` · took ${lasted(start.time, end.time)}`, ` · run ${run}`] : "Its start is not in the ledger."),
      );
    },
  };
}

export const runs = (run) => (run ? timeline(run) : list());
