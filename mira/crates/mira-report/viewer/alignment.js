// Aligns the turns of several conversations, so that corresponding steps are in the same row.

/** Larger alignments would block the page, so the turns are paired by index instead. */
const MAX_TABLE_CELLS = 4_000_000;

/** Returns rows that contain, for each of `conversations`, a turn or `undefined`. */
export function alignTurns(conversations) {
  let rows = [];
  conversations.forEach((turns, column) => {
    const rowTurns = rows.map((row) => row.find(Boolean));
    rows = alignPair(rowTurns, turns).map(([rowIndex, turnIndex]) => {
      const row = rows[rowIndex] ?? Array(conversations.length).fill();
      row[column] = turns[turnIndex];
      return row;
    });
  });
  return rows;
}

/** Returns the index of the first of `rows` whose messages or calls differ, and of the first whose calls do. */
export function findFirstDifferences(rows) {
  const findDifference = (serialize) => rows.findIndex((row) => new Set(row.map(serialize)).size > 1);
  return { content: findDifference(serializeContent), call: findDifference(serializeCalls) };
}

const serializeCalls = (turn) => JSON.stringify(turn?.step.calls?.map((call) => [call.tool, call.arguments]));

const serializeContent = (turn) => turn && JSON.stringify([turn.speaker, turn.step[turn.speaker], turn.step.calls]);

/** Needleman-Wunsch alignment. Returns index pairs, in which an unpaired turn has `undefined` on the other side. */
function alignPair(left, right) {
  if (left.length * right.length > MAX_TABLE_CELLS) {
    return Array.from({ length: Math.max(left.length, right.length) }, (_, index) => [index, index]);
  }
  const [leftKeys, rightKeys] = encodeTurns([left, right]);
  const scorePair = (i, j) => {
    const [a, b] = [leftKeys[i], rightKeys[j]];
    if (a.speaker !== b.speaker) return -1;
    return (
      1 + (a.tools === b.tools ? (a.hasCalls ? 6 + 6 * (a.calls === b.calls) : 1) : 0) + 2 * (a.content === b.content)
    );
  };
  // `totals[i][j]` is the best score of the suffixes that start at `i` and `j`.
  const totals = Array.from({ length: left.length + 1 }, () => new Int32Array(right.length + 1));
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) {
      totals[i][j] = Math.max(totals[i + 1][j + 1] + scorePair(i, j), totals[i + 1][j], totals[i][j + 1]);
    }
  }
  const pairs = [];
  for (let [i, j] = [0, 0]; i < left.length || j < right.length;) {
    const hasBoth = i < left.length && j < right.length;
    if (hasBoth && totals[i][j] === totals[i + 1][j + 1] + scorePair(i, j)) pairs.push([i++, j++]);
    else if (i < left.length && totals[i][j] === totals[i + 1][j]) pairs.push([i++, undefined]);
    else pairs.push([undefined, j++]);
  }
  return pairs;
}

/** Replaces the compared parts of each turn with integers, so that a comparison takes constant time. */
function encodeTurns(conversations) {
  const ids = new Map();
  const intern = (text) => ids.get(text) ?? ids.set(text, ids.size).get(text);
  const encodeTurn = (turn) => ({
    speaker: intern(turn.speaker),
    hasCalls: Boolean(turn.step.calls),
    tools: intern(JSON.stringify(turn.step.calls?.map((call) => call.tool))),
    calls: intern(serializeCalls(turn)),
    content: intern(serializeContent(turn)),
  });
  return conversations.map((turns) => turns.map(encodeTurn));
}
