// The console as a hub serves it: behind a login, and with the team's pages.

import { h, heading, post, toast } from "./parts.js";
import { inbox } from "./inbox.js";
import { runs } from "./runs.js";
import { ledger } from "./ledger.js";
import { devices, field, tokens, users } from "./team.js";

export const PAGES = { inbox, runs, ledger, devices, users, tokens };

export function loggedOut() {
  const code = field("code", "Set-up code, as the hub printed it", { hidden: "" });
  const submit = async (event) => {
    event.preventDefault();
    try {
      const { session } = await post("login", Object.fromEntries(new FormData(event.target)));
      localStorage.setItem("session", session);
      location.reload();
    } catch (error) {
      if (error.status === 428) code.hidden = false;
      toast(error.message);
    }
  };
  return h(
    "form.card.sign-in",
    { onsubmit: submit },
    heading("Log in", "With your account on this hub."),
    field("user", "User", { autocomplete: "username", required: "" }),
    field("password", "Password", { type: "password", autocomplete: "current-password", required: "" }),
    code,
    h("button.once", "Log in"),
  );
}
