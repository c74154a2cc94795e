// The questions that wait for a person.

import { badge, empty, h, heading, post, reconcile, runLink, toast, when } from "./parts.js";

const LABELS = {
  once: "Allow once",
  run: "For this run",
  always: "Always in this project",
  everywhere: "Always, in all my projects",
  reading: "Reading any site, for this run",
  deny: "Deny",
};
const READING = "no login or upload passes, but a URL can carry your code out, and a page can mislead the agent";
const STATES = { waiting: "The agent is waiting", parked: "Parked: a yes passes the retry" };

function card({ ask, preview }) {
  const typed = preview.confirmation && h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  const answer = async (choice) => {
    if (typed && choice !== "deny" && ![preview.confirmation, preview.action].includes(typed.value.trim())) {
      typed.focus();
      return toast(`Type ${preview.confirmation} to approve this.`);
    }
    await post("answer", { id: ask.id, choice, confirmation: typed?.value.trim() });
    toast(choice === "deny" ? `Denied ${ask.id}.` : `Approved ${ask.id}.`);
  };
  const button = (choice) => h(`button.${choice}`, { "data-choice": choice, onclick: () => answer(choice) }, LABELS[choice]);
  const warning = preview.tier === "dangerous" && badge(preview.tier);
  const row = ({ label, text }) => [h("dt", label), h("dd", text)];
  const argument = ({ label, text }) => h("div.argument", h("span", `${label}: `), text);
  return h(
    `article.ask.card.${preview.tier}`,
    { tabindex: 0, "data-stop": "", "data-id": ask.id },
    h("div.top", h("h2", preview.headline), warning, ask.created && h("span.aside", when(ask.created))),
    h("div.quote", h("pre.target", preview.target), preview.fields.filter((field) => field.is_argument).map(argument)),
    h(
      "dl",
      preview.fields.filter((field) => !field.is_argument).flatMap(row),
      preview.choices.length > 2 && row({ label: "Scope", text: preview.scope }),
      preview.choices.includes("reading") && row({ label: "Reading", text: READING }),
    ),
    typed && h("label.confirm", h("span", "Type ", h("code", preview.confirmation), " to approve"), typed),
    h(
      "div.choices",
      preview.choices.map(button),
      h("span.aside", h(`span.state.${ask.state}`, STATES[ask.state]), runLink(ask.run), h("span.id", ask.id)),
    ),
  );
}

/** A list of cards, and the function that fills it. */
export function cards() {
  const list = h("div.cards");
  const show = (pending) => {
    const keyOf = ({ ask, preview }) => `${ask.id} ${ask.state} ${preview.choices}`;
    if (!reconcile(list, pending, keyOf, card)) return;
    // The cards have moved, so a click that was meant for one must not land on another.
    const buttons = list.querySelectorAll("button");
    buttons.forEach((button) => (button.disabled = true));
    setTimeout(() => buttons.forEach((button) => (button.disabled = false)), 500);
  };
  return [list, show];
}

export function inbox() {
  const [list, show] = cards();
  const none = empty("Nothing is waiting for you", "When an agent needs a yes, its question appears here at once.");
  return {
    element: h("section", heading("Inbox", "Requests that need your approval, oldest first."), list, none),
    refresh(pending) {
      show(pending);
      none.hidden = pending.length > 0;
    },
  };
}
