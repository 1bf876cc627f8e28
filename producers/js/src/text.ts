// Normalizes and cuts text as Go does, so that a string counts the same from either client.

import { utf8 } from "./bytes.js";

// These have combining class 0 and NFC_Quick_Check=Maybe, or the highest class, which the test below cannot see.
const JOINERS =
  /[\u0345\u09be\u09d7\u0b3e\u0b56\u0b57\u0bbe\u0bd7\u0cc2\u0cd5\u0cd6\u0d3e\u0d57\u0dcf\u0ddf\u102e\u1161-\u1175\u11a8-\u11c2\u1b35\u{11127}\u{1133e}\u{11357}\u{114b0}\u{114ba}\u{114bd}\u{115af}\u{11930}]/u;

/** Says whether a character attaches to the one before it. Normalizing moves a combining character in front of U+0345. */
const isMark = (c: string): boolean => JOINERS.test(c) || `\u0345${c}`.normalize("NFD")[0] !== "\u0345";

const MAX_MARKS = 30;
const GRAPHEME_JOINER = "\u034f";

/** A character decomposes into at most three marks, so only such a run can have too many. */
const LONG_RUN = /.?[\p{M}\p{Lm}\p{sc=Hangul}]{10,}/gsu;

function breakUpMarks(run: string): string {
  let marks = 0;
  return run.replace(/./gsu, (c) => {
    const parts = [...c.normalize("NFKD")];
    const trailing = parts.length - 1 - parts.findLastIndex((part) => !isMark(part));
    marks = trailing + (trailing === parts.length ? marks : 0);
    if (marks <= MAX_MARKS) return c;
    marks = trailing;
    return GRAPHEME_JOINER + c;
  });
}

/** Returns text in stream-safe NFC, which has a grapheme joiner after every 30 marks in a row. */
export const normalize = (text: string): string => text.replace(LONG_RUN, breakUpMarks).normalize();

/** Cuts text to a number of bytes, without separating a letter from its accents. */
export function cut(text: string, maxBytes: number): string {
  let kept = "";
  let prefix = "";
  for (const c of text) {
    if (!isMark(c)) kept = prefix;
    prefix += c;
    if (utf8(prefix).length > maxBytes) return kept;
  }
  return text;
}
