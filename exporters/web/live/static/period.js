// The controls that choose the period.

import { chosen, isoTime, link } from "./address.js";
import { byId, offer } from "./dom.js";
import { span } from "./format.js";

const LENGTHS = [300, 900, 3600, 6 * 3600, 86400, 7 * 86400];
const FIXED = "fixed";

let shown = null;

const go = (changes) => location.assign(link({ ...chosen(), seconds: null, from: null, to: null, ...changes }));
const fix = (start, end) => go({ from: `${isoTime(start)}Z`, to: `${isoTime(end)}Z` });

export function showPeriod(live, past) {
  const { seconds, from, to } = chosen();
  const kept = live.keep_seconds;
  const lengths = [...new Set([...LENGTHS.filter((length) => length < kept), live.usual_seconds, kept, Number(seconds) || kept])];
  const options = lengths.sort((a, b) => a - b).map((length) => [`${Math.round(length)}`, `Last ${span(length)}`]);
  offer(byId("period"), [...options, [FIXED, "From … to …"]], from || to ? FIXED : (seconds ?? `${live.usual_seconds}`));
  byId("fixed-period").hidden = !(from || to);
  shown = past?.period ?? shown;
  ["from", "to"].forEach((id, index) => {
    if (past && !byId("fixed-period").contains(document.activeElement)) byId(id).value = isoTime(past.period[index]);
  });
}

byId("period").addEventListener("change", ({ target: { value } }) => (value === FIXED && shown ? fix(...shown) : go({ seconds: value })));
byId("apply").addEventListener("click", () => go({ from: byId("from").value && `${byId("from").value}Z`, to: byId("to").value && `${byId("to").value}Z` }));
byId("earlier").addEventListener("click", () => shown && fix(2 * shown[0] - shown[1], shown[0]));
byId("later").addEventListener("click", () => shown && fix(shown[1], 2 * shown[1] - shown[0]));
