// A real OIDC provider on loopback: node oidc_provider.mjs NODE_MODULES PORT CALLBACK PEOPLE_FILE
// It signs in whoever is typed into its form, with the claims that the file has for them just then.
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";

const [modules, port, callback, people] = process.argv.slice(2);
const { default: Provider } = await import(`${modules}/oidc-provider/lib/index.js`);
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "pumice", client_secret: "$a test secret", redirect_uris: [callback] }],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  pkce: { required: () => true },
  claims: { profile: ["preferred_username"], email: ["email"], groups: ["groups"] },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...JSON.parse(readFileSync(people))[sub] }) }),
});
const serve = provider.callback();

async function interact(request, response, url) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = url.searchParams.get("subject");
  if (accountId === null) {
    response.setHeader("Content-Type", "text/html");
    return response.end('<link rel="icon" href="data:,"><form><input name="subject"><button>Continue</button></form>');
  }
  if (!accountId) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

createServer((request, response) => {
  const url = new URL(request.url, provider.issuer);
  return url.pathname.startsWith("/interaction/") ? interact(request, response, url) : serve(request, response);
}).listen(Number(port), "127.0.0.1");
