// Build with: asc osv.ts -O --runtime stub --use abort= -o osv.wasm
import { argument, http, output, read, status } from "./pinfold";

/** The most that OSV takes in one request. */
const BATCH = 1000;
const PLAIN = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._+!-";

class Locked {
  constructor(public name: string, public version: string) {}
}

export function check(): i32 {
  const path = argument("path").text;
  const file = read(path);
  if (file.failed) return fail(file.text);
  const lines = file.text.split("\n").map<string>((line: string) => line.trim());
  const all = path.endsWith(".lock") ? fromLockFile(lines) : fromRequirements(lines);
  if (all.length == 0) return fail(`${path} pins no exact version`);

  const ecosystem = path.endsWith("Cargo.lock") ? "crates.io" : "PyPI";
  let affected = 0;
  for (let start = 0; start < all.length; start += BATCH) {
    const batch = all.slice(start, start + BATCH);
    const queries = new Array<string>();
    for (let i = 0; i < batch.length; i++) {
      const it = batch[i];
      queries.push(`{"package":{"ecosystem":"${ecosystem}","name":"${it.name}"},"version":"${it.version}"}`);
    }
    const body = `{"queries":[${queries.join(",")}]}`;
    const answer = http("POST", "https://api.osv.dev/v1/querybatch", "content-type: application/json", body);
    const results = advisories(answer.text);
    if (answer.failed || status() != 200 || results.length != batch.length) {
      return fail(`OSV gave no list of results: ${answer.text.slice(0, 1000)}`);
    }
    for (let i = 0; i < batch.length; i++) {
      if (results[i].length == 0) continue;
      output(`${batch[i].name} ${batch[i].version}: ${results[i].join(", ")}\n`);
      affected++;
    }
  }
  output(`${affected} of ${all.length} pinned packages have known vulnerabilities.`);
  return 0;
}

function fail(why: string): i32 {
  output(why);
  return 1;
}

/** Cargo, uv and Poetry all write a `name` line and then a `version` line. */
function fromLockFile(lines: string[]): Locked[] {
  const all = new Array<Locked>();
  for (let i = 1; i < lines.length; i++) {
    if (lines[i - 1].startsWith('name = "') && lines[i].startsWith('version = "')) {
      all.push(new Locked(word(lines[i - 1].slice(8)), word(lines[i].slice(11))));
    }
  }
  return all;
}

function fromRequirements(lines: string[]): Locked[] {
  const all = new Array<Locked>();
  for (let i = 0; i < lines.length; i++) {
    const sides = lines[i].split("#")[0].split(";")[0].split("==");
    if (sides.length == 2 && !sides[1].includes("*")) all.push(new Locked(word(sides[0]), word(sides[1].trim())));
  }
  return all;
}

/** The name or version that a text starts with. It needs no escaping in JSON. */
function word(text: string): string {
  let end = 0;
  while (end < text.length && PLAIN.includes(text.charAt(end))) end++;
  return text.slice(0, end);
}

/** The ids in each result of `{"results": [{"vulns": [{"id": "..."}]}, {}]}`. */
function advisories(json: string): string[][] {
  const results = new Array<string[]>();
  const pieces = json.split('"');
  for (let i = 0, depth = 0; i < pieces.length; i += 2) {
    for (let at = 0; at < pieces[i].length; at++) {
      const mark = pieces[i].charAt(at);
      if (mark == "{" && ++depth == 2) results.push([]);
      if (mark == "}") depth--;
    }
    if (depth == 3 && i + 3 < pieces.length && pieces[i + 1] == "id") results[results.length - 1].push(pieces[i + 3]);
  }
  return results;
}
