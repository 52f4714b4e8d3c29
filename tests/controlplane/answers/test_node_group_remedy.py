from scheduler.manifests.kinds import NODE, QUEUE
from scheduler.plugins.nodegroup.book import LIMITS, NODE_GROUP
from tests.support.explained import publish

USING = {"actions": "enqueue, allocate", "tiers": [{"plugins": [{"name": "gang"}, {"name": "nodegroup"}]}]}


def test_a_limit_in_a_node_group_is_raised_by_hand(site):
    affinity = {"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["a"]}}
    annotations = {LIMITS: '{"a": {"nvidia.com/gpu": 1}}'}
    site.cluster.patch(NODE, "", "n", {"metadata": {"labels": {NODE_GROUP: "a"}}})
    site.cluster.patch(QUEUE, "", "vision", {"metadata": {"annotations": annotations}, "spec": {"affinity": affinity}})
    site.submit(gpus=2)
    publish(site.cluster, USING)

    remedy = site.remedy("RaiseGroupLimit", "admin")

    assert LIMITS in remedy["by_hand"][0]
    site.apply(remedy, "admin", 403)
