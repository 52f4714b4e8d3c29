apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
clusterDNS: [10.0.2.15]
clusterDomain: cluster.local
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# An image that was collected could not be pulled again.
imageGCHighThresholdPercent: 100
# Measuring disks is costly under emulation.
localStorageCapacityIsolation: false
runtimeRequestTimeout: 10m
