// What every page is built from. Text only ever enters the page as text nodes.

/** `h("a.chip", { href }, "text", child)`. Absent children and attributes are left out. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const part of parts.flat()) {
    if (part instanceof Node || typeof part === "string") element.append(part);
    else if (part) {
      for (const [name, value] of Object.entries(part)) {
        if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
        else if (value != null) element.setAttribute(name, value);
      }
    }
  }
  return element;
}

async function call(path, options) {
  const headers = { authorization: `Bearer ${localStorage.getItem("session")}` };
  const response = await fetch(`/api/${path}`, { ...options, headers });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

const form = (fields = {}) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
export const get = (path, fields) => call(`${path}?${form(fields)}`);
export const post = (path, fields) => call(path, { method: "POST", body: form(fields) });

let toastTimer;
export function toast(message) {
  const element = document.getElementById("toast");
  element.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 5000);
}

/**
 * Makes `list` show `items`, keeping the elements that are there already, and with them focus,
 * typing and what is unfolded. Says whether any was removed.
 */
export function reconcile(list, items, keyOf, render) {
  const keys = items.map(keyOf);
  const gone = [...list.children].filter((child) => !keys.includes(child.key));
  gone.forEach((child) => child.remove());
  const kept = new Map([...list.children].map((child) => [child.key, child]));
  items.forEach((item, place) => {
    const child = kept.get(keys[place]) ?? Object.assign(render(item), { key: keys[place] });
    if (list.children[place] !== child) list.insertBefore(child, list.children[place] ?? null);
  });
  return gone.length > 0;
}

/**
 * Keeps the newest page of `path` in view, with a button that adds older ones. Once older ones are
 * shown the list holds still, since a busy run would leave a gap between the pages.
 */
export function paged(path, fields, label, show) {
  let items = [], next, still = false, turn = 0;
  const load = async (before) => {
    const mine = ++turn;
    const page = await get(path, { ...fields(), before });
    if (mine !== turn) return;
    items = before ? [...items, ...page[path]] : page[path];
    next = page.next;
    more.hidden = !next;
    show(items, next);
  };
  const more = h("button.more", { hidden: "", onclick: () => ((still = true), load(next)) }, label);
  return { more, refresh: () => still || load(), restart: () => ((still = false), load()) };
}

export const heading = (title, line) => h("div.heading", h("h1", title), h("p", line));
export const empty = (title, line) => h("div.empty", { hidden: "" }, h("strong", title), h("p", line));
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const project = (path) => h("span", { title: path }, path?.split("/").pop() ?? "");
export const runLink = (run) => run && h("a.id", { href: `#runs/${encodeURIComponent(run)}` }, `run ${run}`);

const TONES = {
  good: ["allow", "approved", "granted", "ok"],
  warn: ["ask", "privileged", "timeout"],
  bad: ["deny", "denied", "failed", "revoked", "dangerous"],
};
export const tone = (word) => Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "plain";
export const badge = (word, text = word) => h(`span.badge.${tone(word)}`, text);

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const unitOf = (seconds) => UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? UNITS.at(-1);

export function relative(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const [unit, size] = unitOf(seconds);
  if (unit === "second") return seconds > 1 ? "in under a minute" : "just now";
  return new Intl.RelativeTimeFormat("en").format(Math.round(seconds / size), unit);
}

export function lasted(from, to) {
  const seconds = (new Date(to) - new Date(from)) / 1000;
  const [unit, size] = unitOf(seconds);
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : counted(Math.round(seconds / size), unit);
}

export const when = (time) =>
  h("time.relative", { datetime: time, title: new Date(time).toLocaleString() }, relative(time));
