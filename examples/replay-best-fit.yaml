# The fullest node by CPUs and GPUs, in order of priority and arrival, with no eviction.
actions: "enqueue, allocate, backfill"
tiers:
  - plugins:
      - name: priority
      - name: gang
      - name: predicates
      - name: deviceshare
        arguments: {deviceshare.VGPUEnable: true, deviceshare.SchedulePolicy: binpack}
      - name: binpack
        arguments: {binpack.memory: 0, binpack.resources: "nvidia.com/gpu, volcano.sh/vgpu-memory"}
