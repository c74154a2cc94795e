// Standing grants.

import { empty, get, h, heading, post, project, reconcile, runLink, toast, when } from "./parts.js";

function row({ grant, covers }) {
  const revoke = () => post("revoke", { id: grant.id }).then(() => toast(`Revoked ${grant.id}.`));
  const scope = grant.run ? ["only in ", runLink(grant.run)] : ["always in ", grant.workspace === "*" ? "all projects" : project(grant.workspace), " · expires ", when(grant.expires)];
  return h(
    "div.grant",
    h("span.what", h("code", covers), h("small", scope, ` · ${grant.id}`)),
    h("button.deny", { onclick: revoke, "data-stop": "" }, "Revoke"),
  );
}

export function grants() {
  const rows = h("div.card.rows");
  const none = empty("No standing grants", "Answering “for this run” or “always in this project” makes one.");
  return {
    element: h("section", heading("Grants", "What agents may do without asking again. Revoking reaches live runs at once."), rows, none),
    async refresh() {
      const all = await get("grants");
      reconcile(rows, all, ({ grant }) => grant.id, row);
      none.hidden = all.length > 0;
    },
  };
}
