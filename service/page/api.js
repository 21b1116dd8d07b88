// Calls to the service. A request is {method, path, query, json, file}.

const KEY = "mdp-service-key";

export const FILE_TYPES = {
  csv: "text/csv",
  tsv: "text/tab-separated-values",
  xlsx: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
  parquet: "application/vnd.apache.parquet",
  npz: "application/x-npz",
};

export class Refusal extends Error {
  constructor(type, detail) {
    super(detail);
    this.type = type;
  }
}

export const storedKey = () => sessionStorage.getItem(KEY);
export const storeKey = (key) => sessionStorage.setItem(KEY, key);

export const fileType = (file) => FILE_TYPES[file.name.split(".").pop().toLowerCase()];

export function address({ path, query = {} }) {
  const url = new URL(path, document.baseURI);
  for (const [name, given] of Object.entries(query)) {
    for (const value of [given ?? []].flat()) {
      url.searchParams.append(name, typeof value === "object" ? JSON.stringify(value) : value);
    }
  }
  return url.href;
}

export async function send(request, { accept = "application/json", signal } = {}) {
  const { method = "GET", json, file } = request;
  const body = file ?? JSON.stringify(json);
  const headers = { Accept: accept };
  if (body) headers["Content-Type"] = file ? fileType(file) : "application/json";
  if (storedKey()) headers.Authorization = `Bearer ${storedKey()}`;
  const response = await fetch(address(request), { method, headers, body, signal }).catch((error) => {
    if (signal?.aborted) throw error;
    const advice = file ? " If the file has changed since you chose it, choose it again." : "";
    throw new Refusal("unreachable", `The service did not answer.${advice}`);
  });
  if (response.ok) return response;
  if (response.status === 401) document.dispatchEvent(new Event("unauthorized"));
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(problem.type, problem.detail ?? `The service answered ${response.status}.`);
}

export const sendForJson = async (request, options) => (await send(request, options)).json();
