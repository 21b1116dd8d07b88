// The dialog that asks for the API key.

import { storeKey, storedKey } from "./api.js";
import { byId } from "./dom.js";

// `connect` makes a call with the stored key, and throws if the service refuses it.
export function offerKey(connect) {
  const dialog = byId("key-dialog");
  const open = () => {
    if (dialog.open) return;
    byId("key").value = storedKey() ?? "";
    byId("key-error").textContent = "";
    dialog.showModal();
  };
  document.addEventListener("unauthorized", open);
  byId("open-key").onclick = open;
  byId("close-key").onclick = () => dialog.close();
  byId("key-form").onsubmit = async (event) => {
    event.preventDefault();
    storeKey(byId("key").value.trim());
    try {
      await connect();
      dialog.close();
    } catch (refusal) {
      const refused = refusal.type === "unauthorized";
      byId("key-error").textContent = refused ? "The service does not know this key." : refusal.message;
    }
  };
}
