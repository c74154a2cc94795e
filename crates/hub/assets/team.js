// The pages that only a hub has: devices, users and tokens.

import { badge, empty, get, h, heading, post, reconcile, toast, when } from "./parts.js";

export const field = (name, label, more) =>
  h("input", { name, placeholder: label, "aria-label": label, autocomplete: "off", autocapitalize: "off", ...more });

const row = (name, facts, ...marks) => h("div.grant", h("span.what", h("code", name), h("small", facts)), h("span.marks", marks));
const tell = ({ message }) => toast(message);

/** A button that makes a call, after a question if it cannot be taken back. */
const action = (label, question, call, fields, then = tell) =>
  h("button.deny", { "data-stop": "", onclick: () => confirm(question) && post(call, fields).then(then) }, label);

function groupsButton(call, fields, groups) {
  const change = () => {
    const wanted = prompt("Groups, with spaces between them", groups);
    if (wanted !== null) post(call, { ...fields, groups: wanted }).then(tell);
  };
  return h("button", { onclick: change }, "Groups");
}

/** A list with a form that adds to it. A token that comes back is shown until the page is left. */
function page({ title, line, none, list, render, add, label, fields, mayAdd = () => true }) {
  const [rows, shown, nothing] = [h("div.card.rows"), h("div.quote", { hidden: "" }), empty("Nothing here yet", none)];
  const submit = async (event) => {
    event.preventDefault();
    const { token, message } = await post(add, Object.fromEntries(new FormData(form)));
    form.reset();
    shown.replaceChildren(h("pre.target", token), h("small", message));
    shown.hidden = !token;
    if (!token) toast(message);
    await refresh();
  };
  const form = h("form.filters", { onsubmit: submit, hidden: "" }, fields, h("button", label));
  const refresh = async () => {
    const [me, items] = await Promise.all([get("sys.whoami"), get(list)]);
    me.isRoot = me.groups.split(" ").includes("root");
    form.hidden = !mayAdd(me);
    reconcile(rows, items, JSON.stringify, (item) => render(item, me));
    nothing.hidden = items.length > 0;
  };
  return { element: h("section", heading(title, line), form, shown, rows, nothing), refresh };
}

export const devices = () =>
  page({
    title: "Devices",
    line: "The machines that have joined, and that you may use.",
    none: "Run pinfold device join on a machine, or add one here and join with its token.",
    list: "sys.device.list",
    add: "sys.device.add",
    label: "Add device",
    fields: [field("device", "Name", { required: "" })],
    render: ({ name, user, online, implements: offers, groups, platform, seen_at }, me) =>
      row(
        name,
        [[user, platform, offers, groups && `shared with ${groups}`].filter(Boolean).join(" · "), !online && seen_at && h("span", " · seen ", when(seen_at))],
        badge(online ? "ok" : "", online ? "online" : "offline"),
        ...(me.isRoot || me.user === user
          ? [groupsButton("sys.device.share", { device: name }, groups), action("Remove", `Remove ${name}?`, "sys.device.remove", { device: name })]
          : []),
      ),
  });

export const users = () =>
  page({
    title: "Users",
    line: "People, and the groups that say what they may call.",
    list: "account.list",
    add: "account.create",
    label: "Add user",
    mayAdd: (me) => me.isRoot,
    fields: [field("name", "Name", { required: "" }), field("password", "Password", { type: "password", autocomplete: "new-password", required: "" })],
    render: ({ uid, name, groups }, me) =>
      row(name, `uid ${uid} · ${groups}`, ...(me.isRoot
        ? [groupsButton("account.groups", { user: name }, groups), action("Remove", `Remove ${name} for good?`, "account.remove", { user: name })]
        : [])),
  });

const logOut = () => (localStorage.removeItem("session"), location.reload());

export const tokens = () =>
  page({
    title: "Tokens",
    line: "Each is shown once. Revoking one cuts its connections on every hub.",
    list: "sys.token.list",
    add: "sys.token.create",
    label: "Make token",
    fields: [
      field("label", "What it is for", { required: "" }),
      field("capabilities", "Keep only, such as fs.read repo.*"),
      h("select", { name: "role", "aria-label": "Role" }, ["agent", "user", "service"].map((role) => h("option", role))),
      h("select", { name: "expires", "aria-label": "Expires" }, ["90d", "30d", "1d", "never"].map((life) => h("option", life))),
    ],
    render: ({ prefix, user, role, label, device, capabilities, expires_at }, me) =>
      row(
        `${prefix}…`,
        [[label, user, device, capabilities].filter(Boolean).join(" · "), expires_at && h("span", " · expires ", when(expires_at))],
        badge("", role),
        prefix === me.prefix
          ? h("button", { onclick: () => post("sys.token.revoke", { prefix }).then(logOut) }, "Log out")
          : action("Revoke", `Revoke ${prefix}?`, "sys.token.revoke", { prefix }),
      ),
  });
