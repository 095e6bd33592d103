// Exports and imports a workspace. `judgestack.moving` describes the file, and does the same for the CLI.

const form = document.getElementById("moving");
const bar = form.querySelector("progress"), status = form.querySelector("[role=status]");
const TRIES = 6;

function report(text, done, total) {
  status.textContent = text;
  Object.assign(bar, { max: total || 1, value: done });
}

// Gives the reply as text. Every step is safe to repeat, so a lost connection or a busy server is waited out.
async function call(method, path, query = {}, body = undefined) {
  const address = `/app/${path}?${new URLSearchParams({ workspace: form.dataset.workspace, ...query })}`;
  for (let tried = 1; ; tried++) {
    const options = { method, body, headers: { "x-csrf-token": form.dataset.csrf } };
    const response = await fetch(address, options).catch(() => Response.error());
    if (response.ok) return response.text();
    const { error = "the server cannot be reached", code } = await response.json().catch(() => ({}));
    const mayPass = response.status === 0 || response.status === 429 || response.status >= 500;
    if (!mayPass || (tried >= TRIES && code !== "migrating")) throw new Error(error);
    await new Promise((resolve) => setTimeout(resolve, 1000 * Math.min(tried, TRIES)));
  }
}

async function chained(checksum, line) {
  const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(`${checksum}${line}\n`));
  return Array.from(new Uint8Array(hash), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function exportWorkspace() {
  const gzip = new CompressionStream("gzip"), writer = gzip.writable.getWriter();
  const file = new Response(gzip.readable).blob();
  let sha256 = "", traces = 0, cursor = "";
  async function write(line) {
    sha256 = await chained(sha256, line);
    await writer.write(new TextEncoder().encode(`${line}\n`));
    return JSON.parse(line);
  }
  const header = await write(await call("POST", "export"));
  do {
    const part = await write(await call("GET", "export/parts", { cursor }));
    traces += part.traces;
    cursor = part.next_cursor;
    report("Exporting. Keep this page open.", traces, header.traces);
  } while (cursor);
  const ending = await write(await call("GET", "export/ending", { id: header.id }));
  await write(JSON.stringify({ sha256 }));
  await writer.close();
  const link = { download: "backup.jsonl.gz", href: URL.createObjectURL(await file) };
  Object.assign(document.createElement("a"), link).click();
  return [
    `Exported. Traces and sessions: ${traces.toLocaleString("en")}.`,
    ending.has_deleted_text ? " Traces were deleted meanwhile, and the file may still hold them. Export again to leave them out." : "",
    Object.keys(ending.recount).length ? " Verdicts were added or changed meanwhile, and the file may lack some of those." : "",
  ];
}

async function* linesOf(file) {
  const isUnpacked = (await file.slice(0, 1).text()) === "{"; // Safari unpacks downloads.
  const bytes = isUnpacked ? file.stream() : file.stream().pipeThrough(new DecompressionStream("gzip"));
  const reader = bytes.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    yield* lines;
  }
}

// Reads the whole file, and gives what starts its import.
async function check(file) {
  const lines = linesOf(file);
  let last, ending, sha256 = "", parts = -2;
  const header = await lines.next().then(({ value }) => JSON.parse((last = value))).catch(() => null);
  if (!header?.exported_at) throw new Error(`${file.name} is not a workspace's export, or its start is damaged`);
  if (header.format > form.dataset.format) throw new Error(`${file.name} is from a newer release; upgrade this one`);
  try {
    for await (const line of lines) {
      sha256 = await chained(sha256, last);
      [ending, last, parts] = [last, line, parts + 1];
    }
    if (JSON.parse(last).sha256 === sha256) {
      return { id: sha256, format: header.format, exported_at: header.exported_at, parts, recount: JSON.parse(ending).recount };
    }
  } catch {
    // A line that cannot be read is damage too.
  }
  throw new Error(`${file.name} is damaged or cut short, so nothing was imported`);
}

async function importWorkspace() {
  const [file] = form.elements.file.files;
  if (!file) throw new Error("choose a file first");
  report("Checking the file.", 0, 1);
  const checked = JSON.stringify(await check(file));
  let progress = JSON.parse(await call("POST", "import", { into: form.elements.into.value }, checked)), number = -1;
  if (progress.next_part === progress.parts) return "This file was imported there before, so nothing was changed.";
  for await (const line of linesOf(file)) {
    if (number === progress.next_part && number < progress.parts) {
      const query = { workspace: progress.workspace_id, import_id: progress.id, number };
      progress = JSON.parse(await call("POST", "import/parts", query, line));
      report("Importing. If this stops, import the same file again to go on.", progress.next_part, progress.parts);
    }
    number++;
  }
  const paused = progress.paused_alerts.join(", ");
  const link = { textContent: "Open the workspace", href: `/app/judges?workspace=${progress.workspace_id}` };
  const said = paused ? `Imported. These alerts are paused until you give them their URLs again: ${paused}. ` : "Imported. ";
  return [said, Object.assign(document.createElement("a"), link)];
}

for (const [name, act] of Object.entries({ export: exportWorkspace, import: importWorkspace })) {
  form.elements[name].addEventListener("click", async () => {
    form.elements.export.disabled = form.elements.import.disabled = true;
    bar.hidden = false;
    const outcome = await act().catch((error) => `The ${name} failed: ${error.message}.`);
    status.replaceChildren(...[outcome].flat());
    form.elements.export.disabled = form.elements.import.disabled = false;
    bar.hidden = true;
  });
}

// A browser computes checksums only on HTTPS and on this machine's own address.
form.hidden = !crypto.subtle;
