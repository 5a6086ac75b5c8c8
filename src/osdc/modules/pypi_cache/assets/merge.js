// Answer /simple/<project>/ with the local wheels and the public index's files together.
// Either side is read into the JSON form of PEP 691 and written in the form the client asks for.
// This runs in njs, which lacks destructuring and for-of.

const JSON_TYPE = "application/vnd.pypi.simple.v1+json";
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

function unescaped(text) {
  return text.replace(/&(#?)(\w+);/g, (whole, numeric, name) =>
    numeric ? String.fromCharCode(Number(name.replace(/^x/i, "0x"))) : ENTITIES[name] || whole
  );
}

function escaped(text) {
  return String(text).replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function parseHash(text) {
  const hashes = {};
  const parts = (text || "").split("=");
  if (parts.length === 2) hashes[parts[0]] = parts[1];
  return hashes;
}

function formatHash(hashes) {
  const name = hashes.sha256 ? "sha256" : Object.keys(hashes)[0];
  return name ? `${name}=${hashes[name]}` : "";
}

function parseAnchor(tag) {
  const attributes = {};
  const pattern = /([\w-]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+)))?/g;
  for (let match = pattern.exec(tag); match; match = pattern.exec(tag)) {
    attributes[match[1].toLowerCase()] = unescaped(match[2] || match[3] || match[4] || "");
  }
  const link = (attributes.href || "").split("#");
  const file = {
    filename: decodeURIComponent(link[0].split("?")[0].split("/").pop()),
    url: link[0],
    hashes: parseHash(link[1]),
  };
  const metadata = attributes["data-core-metadata"];
  if (metadata) file["core-metadata"] = metadata === "true" || parseHash(metadata);
  if (attributes["data-requires-python"]) {
    file["requires-python"] = attributes["data-requires-python"];
  }
  if ("data-yanked" in attributes) file.yanked = attributes["data-yanked"] || true;
  return file;
}

function formatAnchor(file) {
  const hash = formatHash(file.hashes || {});
  const metadata = file["core-metadata"];
  const attributes = { href: hash ? `${file.url}#${hash}` : file.url };
  if (file["requires-python"]) attributes["data-requires-python"] = file["requires-python"];
  if (metadata) attributes["data-core-metadata"] = metadata === true || formatHash(metadata);
  if (file.yanked) attributes["data-yanked"] = file.yanked === true ? "" : file.yanked;
  const written = Object.keys(attributes).map((name) => `${name}="${escaped(attributes[name])}"`);
  return `<a ${written.join(" ")}>${escaped(file.filename)}</a><br>\n`;
}

// Return a side's files, or null if it has no usable answer.
function filesOf(request, reply) {
  if (reply.status !== 200) return null;
  try {
    const text = reply.responseText;
    if (/^\s*\{/.test(text)) return JSON.parse(text).files.filter((file) => file.url);
    const anchors = text.match(/<a\s(?:"[^"]*"|'[^']*'|[^>"'])*>/gi) || [];
    return anchors.map(parseAnchor).filter((file) => file.filename);
  } catch (error) {
    request.warn(`unreadable answer for ${reply.uri}: ${error}`);
    return null;
  }
}

function merge(local, upstream, filesUrl) {
  const byName = Object.create(null);
  upstream.forEach((file) => {
    if (file.url.startsWith(`${filesUrl}/packages/`)) file.url = file.url.slice(filesUrl.length);
    byName[file.filename] = file;
  });
  local.forEach((file) => {
    // These describe the release, not the bytes, so they hold for the local build too.
    const replaced = byName[file.filename] || {};
    ["requires-python", "yanked", "upload-time"].forEach((key) => {
      if (replaced[key]) file[key] = replaced[key];
    });
    byName[file.filename] = file;
  });
  return Object.values(byName);
}

function wantsJson(accept) {
  const quality = { json: 0, html: 0 };
  (accept || "").split(",").forEach((entry) => {
    const form = /simple\.(?:v1|latest)\+(json|html)|text\/(html)/.exec(entry);
    const weight = /;\s*q=([\d.]+)/.exec(entry);
    if (form) {
      const name = form[1] || form[2];
      quality[name] = Math.max(quality[name], weight ? Number(weight[1]) : 1);
    }
  });
  return quality.json > 0 && quality.json >= quality.html;
}

async function merged(request) {
  const name = request.uri.split("/")[2].toLowerCase().replace(/[-_.]+/g, "-");
  const replies = await Promise.all([
    request.subrequest(`/_local/${name}`),
    request.subrequest(`/_public/${name}`),
  ]);
  const local = filesOf(request, replies[0]);
  const upstream = filesOf(request, replies[1]);
  if (!local && !upstream) {
    request.return(404, `local: ${replies[0].status}, public index: ${replies[1].status}\n`);
    return;
  }
  const files = merge(local || [], upstream || [], request.variables.files_url);
  request.headersOut.Vary = "Accept";
  if (wantsJson(request.headersIn.Accept)) {
    request.headersOut["Content-Type"] = JSON_TYPE;
    request.return(200, JSON.stringify({ meta: { "api-version": "1.0" }, name, files }));
  } else {
    const links = files.map(formatAnchor).join("");
    request.headersOut["Content-Type"] = "text/html; charset=utf-8";
    request.return(200, `<!DOCTYPE html>\n<html><body>\n${links}</body></html>\n`);
  }
}

export default { merged };
