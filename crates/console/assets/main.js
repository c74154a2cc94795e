// Logging in, choosing the page, keeping it live, and the keyboard.

import { get, h, post, relative, toast } from "./parts.js";
import { PAGES, loggedOut } from "./site.js";

const main = document.querySelector("main");
const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
let page;

async function refresh() {
  const pending = await get("pending");
  const count = document.getElementById("waiting");
  count.textContent = pending.length;
  count.hidden = !pending.length;
  document.title = pending.length ? `(${pending.length}) Pinfold` : "Pinfold";
  for (const time of document.querySelectorAll("time.relative")) time.textContent = relative(time.dateTime);
  await page?.refresh(pending);
}

function report(error) {
  if (error.status !== 401) return toast(error.message);
  // It may hold a form that is being filled in.
  if (page) main.replaceChildren(loggedOut());
  page = undefined;
}

async function route() {
  const token = location.hash.match(/^#login=(.*)/)?.[1];
  if (token) {
    history.replaceState(null, "", "#inbox");
    // A spent link is no trouble to a browser that is logged in already.
    await post("login", { token }).then(({ session }) => localStorage.setItem("session", session), () => {});
  }
  const [wanted, argument] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(PAGES, wanted) ? wanted : "inbox";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  page = PAGES[name](argument && decodeURIComponent(argument));
  main.replaceChildren(page.element);
  await refresh();
}

async function follow() {
  const link = document.getElementById("link");
  for (let seen; ; await pause(200)) {
    try {
      ({ seen } = await get("changes", { seen }));
      link.textContent = "Live";
      link.classList.remove("lost");
      await refresh();
    } catch (error) {
      if (error.status) report(error);
      link.textContent = "Offline";
      link.classList.add("lost");
      seen = undefined;
      await pause(2000);
    }
  }
}

function move(step) {
  const stops = [...main.querySelectorAll("[data-stop]")];
  const here = stops.indexOf(document.activeElement.closest("[data-stop]"));
  stops[Math.max(0, Math.min(stops.length - 1, here + step))]?.focus();
}

function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) return event.key === "Escape" && event.target.blur();
  const choose = (choice) => event.target.closest(".ask")?.querySelector(`[data-choice=${choice}]`)?.click();
  const visit = Object.keys(PAGES)[event.key - 1];
  const act = {
    j: () => move(1),
    k: () => move(-1),
    y: () => choose("once"),
    n: () => choose("deny"),
    "/": () => (location.hash === "#ledger" ? main.querySelector("input").focus() : (location.hash = "ledger")),
  }[event.key];
  if (visit) location.hash = visit;
  if (act) event.preventDefault(), act();
}

function setTheme(theme) {
  if (!theme) return;
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("theme", theme);
}

for (const name of Object.keys(PAGES).slice(1)) {
  document.querySelector("nav").append(h("a", { href: `#${name}` }, name[0].toUpperCase() + name.slice(1)));
}
document.getElementById("last-page").textContent = Object.keys(PAGES).length;
setTheme(localStorage.getItem("theme"));
document.getElementById("theme").addEventListener("click", () => {
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  setTheme((document.documentElement.dataset.theme ?? usual) === "dark" ? "light" : "dark");
});
addEventListener("keydown", press);
addEventListener("hashchange", route);
addEventListener("unhandledrejection", (event) => report(event.reason));
route().finally(follow);
