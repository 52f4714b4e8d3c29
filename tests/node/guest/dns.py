"""The cluster's DNS, in the guest: keeps dnsmasq's names for Services, and for the pods behind headless ones."""

import http.client
import json
import signal
import ssl
import subprocess
import time
from pathlib import Path

HOSTS = Path("/run/cluster.hosts")
CONFIG = json.loads(Path("/mnt/kubeconfig").read_text())


def listed(api, path):
    api.request("GET", path, headers={"Authorization": f"Bearer {CONFIG['users'][0]['user']['token']}"})
    return json.load(api.getresponse())["items"]


def records(api):
    for service in listed(api, "/api/v1/services"):
        if (address := service["spec"].get("clusterIP", "None")) != "None":
            yield address, "{name}.{namespace}".format(**service["metadata"])
    for each in listed(api, "/apis/discovery.k8s.io/v1/endpointslices?labelSelector=service.kubernetes.io/headless"):
        service = f"{each['metadata']['labels']['kubernetes.io/service-name']}.{each['metadata']['namespace']}"
        for endpoint in each["endpoints"] or ():
            if endpoint["conditions"]["ready"]:
                yield endpoint["addresses"][0], service
                if "hostname" in endpoint:
                    yield endpoint["addresses"][0], f"{endpoint['hostname']}.{service}"


def main():
    HOSTS.write_text("")
    flags = ["--no-daemon", "--no-resolv", "--no-hosts", "--local=/#/", f"--addn-hosts={HOSTS}"]
    dnsmasq = subprocess.Popen(["dnsmasq", *flags])
    server = CONFIG["clusters"][0]["cluster"]["server"].removeprefix("https://")
    api = http.client.HTTPSConnection(server, context=ssl.create_default_context(cafile="/mnt/ca.crt"))
    while True:
        time.sleep(2)
        try:
            text = "".join(f"{address} {name}.svc.cluster.local\n" for address, name in records(api))
        except (OSError, http.client.HTTPException) as error:
            print(error)
            api.close()
            continue
        if text != HOSTS.read_text():
            HOSTS.write_text(text)
            dnsmasq.send_signal(signal.SIGHUP)


if __name__ == "__main__":
    main()
