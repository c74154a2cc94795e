// Logging in, choosing the page, keeping it live, and the keyboard.

import { empty, get, post, relative, toast } from "./parts.js";
import { inbox } from "./inbox.js";
import { runs } from "./runs.js";
import { ledger } from "./ledger.js";
import { grants } from "./grants.js";

/** Each gives `{ element, refresh(pending) }`. */
const PAGES = { inbox, runs, ledger, grants };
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
  const notice = empty(
    "Open the console with its link",
    "Each link works once. Press Enter where pinfold console runs to get a new one.",
  );
  notice.hidden = false;
  page = undefined;
  main.replaceChildren(notice);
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
  const choose = (choice) => event.target.closest(".ask")?.querySelector(`[data-choice=${choice}]`).click();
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

setTheme(localStorage.getItem("theme"));
document.getElementById("theme").addEventListener("click", () => {
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  setTheme((document.documentElement.dataset.theme ?? usual) === "dark" ? "light" : "dark");
});
addEventListener("keydown", press);
addEventListener("hashchange", route);
addEventListener("unhandledrejection", (event) => report(event.reason));
route().finally(follow);
