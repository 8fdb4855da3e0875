// Axis ticks for charts.

/** Returns ticks from 0 to at least `maxValue`, in steps of 1, 2 or 5 times a power of ten. */
export function computeTicks(maxValue) {
  const power = 10 ** Math.floor(Math.log10(maxValue / 4));
  const step = [1, 2, 5].map((factor) => factor * power).find((step) => step * 4 >= maxValue) ?? power * 10;
  return Array.from({ length: Math.ceil(maxValue / step) + 1 }, (_, index) => index * step);
}
