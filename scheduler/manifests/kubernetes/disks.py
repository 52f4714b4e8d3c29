"""Kubernetes' in-tree kinds of disk, each of which a CSI driver now attaches."""

from typing import NamedTuple

from scheduler.manifests.meta import Json, Part


class _InTree(NamedTuple):
    field: str
    #: The key of its source that names the disk.
    handle: str
    provisioner: str
    driver: str


_IN_TREE = (
    _InTree("aws_elastic_block_store", "volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    _InTree("azure_disk", "diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    _InTree("cinder", "volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    _InTree("gce_persistent_disk", "pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    _InTree("portworx_volume", "volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
    _InTree("vsphere_volume", "volumePath", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
)


class Disk(NamedTuple):
    driver: str
    handle: str


class DiskSources(Part, frozen=True):
    """The fields that a pod's volume and a PersistentVolume have alike."""

    aws_elastic_block_store: Json | None = None
    azure_disk: Json | None = None
    cinder: Json | None = None
    gce_persistent_disk: Json | None = None
    portworx_volume: Json | None = None
    vsphere_volume: Json | None = None

    @property
    def disk(self) -> Disk | None:
        for each in _IN_TREE:
            if source := getattr(self, each.field):
                return Disk(each.driver, str(source.get(each.handle)))
        return None


def driver_for(provisioner: str) -> str:
    return next((each.driver for each in _IN_TREE if each.provisioner == provisioner), provisioner)
