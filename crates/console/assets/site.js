// What this console consists of. A hub serves a file of its own in this one's place.

import { empty } from "./parts.js";
import { inbox } from "./inbox.js";
import { runs } from "./runs.js";
import { ledger } from "./ledger.js";
import { grants } from "./grants.js";

/** Each gives `{ element, refresh(pending) }`. */
export const PAGES = { inbox, runs, ledger, grants };

export function loggedOut() {
  const notice = empty(
    "Open the console with its link",
    "Each link works once. Press Enter where pinfold console runs to get a new one.",
  );
  notice.hidden = false;
  return notice;
}
