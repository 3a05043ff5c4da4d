// All that the viewer has chosen is in the address, so a link shows the same to someone else.

const PERIOD = ["seconds", "from", "to"];

export const chosen = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const filled = (choices) => Object.entries(choices).filter(([, value]) => value != null && value !== "");

export const link = (choices) => `#${new URLSearchParams(filled(choices)).toString().replaceAll("%3A", ":")}`;

// Return a link to another view of the same period.
export const inPeriod = (choices) => link({ ...choices, ...Object.fromEntries(PERIOD.map((name) => [name, chosen()[name]])) });

// A change of a filter is no step for the Back button.
export function choose(changes) {
  history.replaceState(history.state, "", link({ ...chosen(), ...changes }));
  dispatchEvent(new Event("choice"));
}

// A time in the address is in UTC unless it has a zone. It may also be a Unix time.
export function unixTime(text) {
  if (/^[\d.]+$/.test(text)) return Number(text);
  const zoned = text.replace(/ (\d\d:?\d\d)$/, "+$1"); // A plus sign in an address is read as a space.
  return Date.parse(/T.*(Z|[+-]\d\d:?\d\d)$/i.test(zoned) || !zoned.includes("T") ? zoned : `${zoned}Z`) / 1000;
}

export const isoTime = (at) => new Date(at * 1000).toISOString().slice(0, 19);

export function periodQuery() {
  const { seconds, from, to } = chosen();
  return Object.fromEntries(filled({ seconds, from: from && unixTime(from), to: to && unixTime(to) }));
}
