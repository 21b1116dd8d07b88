// A request as a shell command. The key stays out of it.

import { address, fileType, storedKey } from "./api.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function asCurl(request) {
  const { json, file } = request;
  const lines = [`curl ${quoted(address(request))}`];
  if (storedKey()) lines.push('-H "Authorization: Bearer $MDP_API_KEY"');
  lines.push(`-H ${quoted(`Content-Type: ${file ? fileType(file) : "application/json"}`)}`);
  lines.push(file ? `--data-binary ${quoted(`@${file.name}`)}` : `-d ${quoted(JSON.stringify(json))}`);
  return lines.join(" \\\n  ");
}
