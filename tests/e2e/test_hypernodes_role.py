"""`pumice worker --role hypernodes` on a real API server, with no database or Redis."""

import json

import pytest

from scheduler.manifests.kinds import HYPER_NODE, LEASE
from tests.support.apiserver import ApiServer
from tests.support.fabrics import Ufm, ports, put_credentials, stored_tree
from tests.support.processes import PUMICE, Process, environment
from tests.support.tools import free_port
from tests.support.workloads import add_node

pytestmark = pytest.mark.real


def test_the_role_discovers_and_counts_by_itself(tmp_path):
    port, config = free_port(), tmp_path / "controller.conf"
    levels = [{"nodeLabel": "rack"}, {"nodeLabel": "kubernetes.io/hostname"}]
    by_label = {"source": "label", "enabled": True, "config": {"networkTopologyTypes": {"eth": levels}}}
    with ApiServer() as api, Ufm(ports(s1=["n1", "n2", "storage"])) as ufm:
        cluster = api.cluster
        put_credentials(cluster)
        add_node(cluster, "n1", labels={"rack": "a"})
        add_node(cluster, "n2")
        config.write_text(json.dumps({"networkTopologyDiscovery": [ufm.source()]}))
        flags = ["--kubeconfig", api.kubeconfig, "--controller-config", config, "--metrics-port", port]
        env = environment(PUMICE_DATA_DIR=str(tmp_path / "data"))

        def count(name):
            return name in stored_tree(cluster) and cluster.get(HYPER_NODE, "", name).get("status", {}).get("nodeCount")

        with Process([*PUMICE, "worker", "--role", "hypernodes", *flags], tmp_path / "log", env=env) as worker:
            worker.wait_ready(port)
            worker.until(lambda: count("spine-hn") == 2)
            config.write_text(json.dumps({"networkTopologyDiscovery": [by_label]}))
            worker.until(lambda: count("hypernode-eth-tier1-a") == 1)

            assert len(stored_tree(cluster)) == 3
            assert worker.stop() == 0
            assert "WARNING" not in worker.output

        leases = [json.loads(bytes(raw)) for raw in cluster.list(LEASE, "kube-system").items]
        ours = {each["metadata"]["name"]: each["spec"] for each in leases if "pumice" in each["metadata"]["name"]}
        assert ours.keys() == {"pumice-hypernodes"}
        assert not ours["pumice-hypernodes"].get("holderIdentity")
        assert not (tmp_path / "data").exists()
