// Puts times and counts into words. Times are in nanoseconds.

const UNITS = ["ns", "µs", "ms", "s"];

/**
 * With enough digits to tell it from a time that is `apart` from it.
 * @param {number} nanos
 * @param {number} [apart]
 */
export function spell(nanos, apart = 10 ** (Math.floor(Math.log10(Math.abs(nanos) || 1)) - 2)) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, Math.abs(nanos), apart)) / 3));
  const digits = Math.min(3 * power, Math.max(0, Math.ceil(3 * power - Math.log10(apart || 1) - 1e-9)));
  return `${(nanos / 1000 ** power).toFixed(digits)} ${UNITS[power]}`;
}

export const spellExactly = (/** @type {number} */ nanos) => spell(nanos, 1);

export const separated = (/** @type {number} */ count) => count.toLocaleString("en");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${separated(count)} ${noun}${count === 1 ? "" : "s"}`;

export const capitalised = (/** @type {string} */ text) => text[0].toUpperCase() + text.slice(1);
