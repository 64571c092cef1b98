// Packs files into a zip, uncompressed, since a form can carry a file but not a folder.

const MOST_MEMBERS = 0xffff;
const UTF8_NAMES = 0x800;
const FIRST_DAY = 0x21; // 1 January 1980, where a zip's dates begin

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit += 1) crc = crc & 1 ? 0xedb88320 ^ (crc >>> 1) : crc >>> 1;
  return crc;
});

/** `members` lists each name with its Blob. */
export async function zip(members) {
  if (members.length > MOST_MEMBERS) throw new Error("The folder has too many files. Choose one within it.");
  const [files, directory] = [[], []];
  let offset = 0;
  for (const [path, blob] of members) {
    const [name, content] = [new TextEncoder().encode(path), new Uint8Array(await blob.arrayBuffer())];
    const crc = ~content.reduce((sum, byte) => CRC_TABLE[(sum ^ byte) & 0xff] ^ (sum >>> 8), -1);
    const about = [shorts(20, UTF8_NAMES, 0, 0, FIRST_DAY), longs(crc, blob.size, blob.size), shorts(name.length, 0)];
    const file = new Blob([longs(0x04034b50), ...about, name, content]);
    files.push(file);
    directory.push(longs(0x02014b50), shorts(20), ...about, shorts(0, 0, 0), longs(0, offset), name);
    offset += file.size;
  }
  const listing = new Blob(directory);
  const end = [longs(0x06054b50), shorts(0, 0, files.length, files.length), longs(listing.size, offset), shorts(0)];
  return new Blob([...files, listing, ...end]);
}

function shorts(...numbers) {
  return Uint8Array.from(numbers.flatMap((number) => [number, number >>> 8]));
}

function longs(...numbers) {
  return shorts(...numbers.flatMap((number) => [number, number >>> 16]));
}
