// Reads what catalog.py wrote. A delivery is known by its position, and 0 is the newest.

const STATES = ["committed", "superseded", "retracted", "pending", "processing", "held", "failed"];

async function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

const audit = await unpack($("#index").textContent);
const names = JSON.parse($("#names").textContent);
const column = audit.columns;
const everything = Array.from(names.keys());

const pathsOf = (id) => (typeof names[id] === "string" ? [names[id]] : names[id]);
const sourceOf = (id) => audit.owners[column.owner[id]][0];
const producerOf = (id) => audit.owners[column.owner[id]][1];

/** Names a delivery in a link, in any later report too. Its hash would not, since deliveries may share one. */
const keyOf = (id) => `${column.entry[id]}/${column.id[id] || column.hash[id]}`;

let chunks;

async function detailsOf(id) {
  chunks ??= $("#chunks").textContent.split("\n");
  const chunk = await unpack(chunks[Math.floor(id / audit.chunk)]);
  return chunk[id % audit.chunk];
}

let searchable;

/** A test for deliveries that hold every word of the query. */
function matcher(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return () => true;
  searchable ??= everything.map((id) =>
    [names[id], column.entry[id], sourceOf(id), producerOf(id), column.run[id], column.error[id], column.values[id]]
      .join(" ")
      .toLowerCase(),
  );
  // Short runs of digits start some hash or other, and would bury the names that were meant.
  const hashes = words.map((word) => /^[0-9a-f]{8,64}$/.test(word) && word.slice(0, audit.hashDigits));
  const hasHash = (id, start) => column.hash[id].startsWith(start) || column.id[id].startsWith(start);
  return (id) =>
    words.every((word, n) => searchable[id].includes(word) || (hashes[n] && hasHash(id, hashes[n])));
}
