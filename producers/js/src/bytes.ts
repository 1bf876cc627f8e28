export type Bytes = Uint8Array<ArrayBuffer>;

export const utf8 = (text: string): Bytes => new TextEncoder().encode(text);
export const fromUtf8 = (bytes: Bytes): string => new TextDecoder().decode(bytes);

export const toHex = (bytes: Bytes): string => Array.from(bytes, (b) => b.toString(16).padStart(2, "0")).join("");
export const fromHex = (hex: string): Bytes => Uint8Array.from(hex.match(/../g) ?? [], (b) => parseInt(b, 16));

export const fromBase64 = (text: string): Bytes => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));

export function concat(...parts: ArrayLike<number>[]): Bytes {
  const all = new Uint8Array(sum(parts.map((part) => part.length)));
  let offset = 0;
  for (const part of parts) {
    all.set(part, offset);
    offset += part.length;
  }
  return all;
}

export const sum = (numbers: number[]): number => numbers.reduce((a, b) => a + b, 0);
export const times = <T>(length: number, make: (i: number) => T): T[] => Array.from({ length }, (_, i) => make(i));

export const bigEndian = (n: number, size: number): number[] =>
  times(size, (i) => Math.floor(n / 256 ** (size - 1 - i)) % 256);

export const sha256 = async (...parts: ArrayLike<number>[]): Promise<Bytes> =>
  new Uint8Array(await crypto.subtle.digest("SHA-256", concat(...parts)));

/** Returns the first 12 bytes of a text's SHA-256, in hexadecimal. */
export const shortHash = async (text: string): Promise<string> => toHex((await sha256(utf8(text))).slice(0, 12));
