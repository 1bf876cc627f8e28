import { AEAD_AES_128_GCM, CipherSuite, KDF_HKDF_SHA256, KEM_DHKEM_X25519_HKDF_SHA256 } from "hpke";
import { type Bytes, bigEndian, concat, fromBase64, fromHex, utf8 } from "./bytes.js";
import { dimensionsOf, groupOf, itemOf, type Version } from "./definition.js";
import type { Key } from "./manifest.js";
import { type Memo, randomize } from "./mechanisms.js";
import type { Dimensions, Recorded } from "./values.js";

/** The only KEM that WebCrypto has everywhere. */
export const X25519 = 0x20;

/** Randomizes a value, and puts the number of its public group in front. */
export async function payloadOf(v: Version, value: Recorded, publicValues: Dimensions, memo: Memo): Promise<Bytes> {
  const dimensions = dimensionsOf(v, true);
  const group = bigEndian(groupOf(dimensions, publicValues), dimensions.length ? 2 : 0);
  return concat(group, await randomize(v.mechanism, v.privacy, itemOf(v, value, memo.standIn), memo));
}

export async function seal(v: Version, window: number, key: Key, payload: Bytes): Promise<Bytes> {
  const suite = new CipherSuite(KEM_DHKEM_X25519_HKDF_SHA256, KDF_HKDF_SHA256, AEAD_AES_128_GCM);
  const aad = concat([1, 1], fromHex(v.fingerprint), bigEndian(window, 4));
  const header = [key.id, 0, X25519, 0, 1, 0, 1];
  const info = concat(utf8("application/vnd.hushgram.report\0"), header);
  const publicKey = await suite.DeserializePublicKey(fromBase64(key.key));
  const { encapsulatedSecret, ciphertext } = await suite.Seal(publicKey, payload, { aad, info });
  return concat(aad, header, encapsulatedSecret, ciphertext);
}
