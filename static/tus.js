// Checks a file's headers with the server, then sends it by tus in checksummed chunks.

import { PASSING, Refusal, refusal } from "./api.js";

const PIECE = 1 << 16;
// Chunks grow on a fast link and shrink on a slow one, so that a drop costs seconds at most.
const [SMALLEST_CHUNK, LARGEST_CHUNK, CHUNK_SECONDS] = [1 << 18, 32 << 20, 4];
const COMPARED_AT_ONCE = 16 << 20;

const base64 = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes)));
// In the units of the sizes that Django prints.
export const size = (bytes) => (bytes < 2 ** 30 ? `${(bytes / 2 ** 20).toFixed(1)} MB` : `${(bytes / 2 ** 30).toFixed(2)} GB`);
const duration = (seconds) => (seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`);

async function partOf(file, offset, most) {
  try {
    const bytes = await file.slice(offset, offset + most).arrayBuffer();
    return { offset, length: bytes.byteLength, sha256: base64(await crypto.subtle.digest("SHA-256", bytes)) };
  } catch {
    throw new Refusal("The file cannot be read: it is a folder, or it has changed since you chose it.");
  }
}

export async function check(api, benchmark, file) {
  const body = new FormData();
  body.set("size", file.size);
  const add = (offset, length) => body.append("pieces", file.slice(offset, offset + length), `${offset}`);
  add(0, PIECE);
  // A zip keeps its directory at the end.
  add(Math.max(0, file.size - 2 * PIECE), 2 * PIECE);
  await partOf(file, 0, 1);
  for (;;) {
    const { need } = (await api.persist("POST", `benchmarks/${benchmark}/check`, { body })).response;
    if (!need) return;
    add(...need);
  }
}

async function begin(api, benchmark, file) {
  // This only finds an upload that may be the same file. Its bytes are compared before they count.
  const ends = await Promise.all([0, Math.max(0, file.size - PIECE)].map((offset) => partOf(file, offset, PIECE)));
  const metadata = { benchmark, filename: file.name, resume_key: ends.map((end) => `sha256 ${end.sha256}`).join() };
  const pairs = Object.entries(metadata).map(([key, text]) => `${key} ${base64(new TextEncoder().encode(text))}`);
  return api.persist("POST", "uploads", { headers: { "Upload-Length": file.size, "Upload-Metadata": pairs.join() } });
}

// Returns the upload's id.
export async function upload(api, benchmark, file) {
  let answer = await begin(api, benchmark, file);
  const id = answer.getResponseHeader("Location").split("/").at(-1);
  const reached = () => Number(answer.getResponseHeader("Upload-Offset"));
  const revision = () => ({ "Upload-Revision": answer.getResponseHeader("Upload-Revision") });
  // `ours` counts the bytes on the server that are known to be this file's.
  let [ours, length, speed, next] = [0, 4 * SMALLEST_CHUNK, 0, null];

  async function compare() {
    api.say(`Comparing the file with the ${size(reached())} that arrived before.`, ours / file.size);
    const part = await partOf(file, ours, Math.min(COMPARED_AT_ONCE, reached() - ours));
    const headers = revision();
    answer = await api.persist("POST", `uploads/${id}/match`, { headers, json: part });
    ours = Math.min(ours + part.length, reached());
  }

  async function sendChunk() {
    const chunk = await (next ?? partOf(file, ours, length));
    const began = performance.now();
    const rate = (sent) => (1000 * sent) / Math.max(1, performance.now() - began);
    // Read and hashed while this one is on its way. If that fails, the next round says so.
    next = partOf(file, ours + chunk.length, length);
    next.catch(() => {});
    const sent = await api.request("PATCH", `uploads/${id}`, {
      body: file.slice(ours, ours + chunk.length),
      headers: {
        ...revision(),
        "Content-Type": "application/offset+octet-stream",
        "Upload-Offset": ours,
        "Upload-Checksum": `sha256 ${chunk.sha256}`,
      },
      onProgress(bytes) {
        const [done, now] = [ours + bytes, speed || rate(bytes)];
        const pace = now ? ` · ${size(now)}/s · ${duration((file.size - done) / now)} left` : "";
        api.say(`${size(done)} of ${size(file.size)}${pace}`, done / file.size);
      },
    });
    if (sent.status === 204) {
      [answer, ours, speed] = [sent, ours + chunk.length, rate(chunk.length)];
      length = Math.max(SMALLEST_CHUNK, Math.min(Math.round(speed * CHUNK_SECONDS), 4 * length, LARGEST_CHUNK));
    } else if (PASSING.has(sent.status) || [401, 409].includes(sent.status)) {
      api.say("The upload was interrupted. Picking up where it stopped.");
      await api.pause(1000);
      answer = await api.persist("HEAD", `uploads/${id}`, { headers: revision() });
      [length, next] = [Math.max(SMALLEST_CHUNK, length >> 2), null];
    } else {
      throw refusal(sent);
    }
  }

  while (ours < file.size) await (ours < reached() ? compare() : sendChunk());
  return id;
}
