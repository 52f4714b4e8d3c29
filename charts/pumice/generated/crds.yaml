# Made by `make chart`. Do not edit.
items:
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: podgroups.scheduling.volcano.sh}
  spec:
    group: scheduling.volcano.sh
    scope: Namespaced
    names:
      kind: PodGroup
      listKind: PodGroupList
      plural: podgroups
      singular: podgroup
      shortNames: [pg, podgroup-v1beta1]
    versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {}
      additionalPrinterColumns:
      - {name: STATUS, jsonPath: .status.phase, type: string}
      - {name: minMember, jsonPath: .spec.minMember, type: integer}
      - {name: RUNNINGS, jsonPath: .status.running, type: integer}
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      - {name: QUEUE, jsonPath: .spec.queue, type: string, priority: 1}
      - {name: REASON, jsonPath: '.status.conditions[?(@.type=="Unschedulable")].message', type: string, priority: 1}
      schema:
        openAPIV3Schema:
          description: Pods that are scheduled together or not at all.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                minMember: {type: integer, minimum: 0, maximum: 2147483647}
                minTaskMember:
                  type: object
                  additionalProperties: {type: integer}
                minResources:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                queue: {type: string, maxLength: 253, pattern: '^(namespace/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                  default: default}
                priorityClassName: {type: string, maxLength: 253}
                networkTopology:
                  type: object
                  properties:
                    mode:
                      type: string
                      enum: [hard, soft]
                      default: hard
                    highestTierAllowed: {type: integer, minimum: 0}
                    highestTierName: {type: string, maxLength: 253}
                subGroupPolicy:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      labelSelector:
                        type: object
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties: {type: string}
                          matchExpressions:
                            type: array
                            items:
                              type: object
                              properties:
                                key: {type: string}
                                operator: {type: string}
                                values:
                                  type: array
                                  items: {type: string}
                              required: [key, operator]
                      matchLabelKeys:
                        type: array
                        items: {type: string}
                      subGroupSize: {type: integer, minimum: 1, maximum: 2147483647, default: 1}
                      minSubGroups: {type: integer, minimum: 0, maximum: 2147483647, default: 0}
                      networkTopology:
                        type: object
                        properties:
                          mode:
                            type: string
                            enum: [hard, soft]
                            default: hard
                          highestTierAllowed: {type: integer, minimum: 0}
                          highestTierName: {type: string, maxLength: 253}
                topologyAffinity:
                  type: object
                  properties:
                    podGroupAntiAffinity:
                      type: object
                      properties:
                        required:
                          type: array
                          items:
                            type: object
                            properties:
                              podGroupSelector:
                                type: object
                                properties:
                                  matchLabels:
                                    type: object
                                    additionalProperties: {type: string}
                                  matchExpressions:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        key: {type: string}
                                        operator: {type: string}
                                        values:
                                          type: array
                                          items: {type: string}
                                      required: [key, operator]
                              namespaceSelector:
                                type: object
                                properties:
                                  matchLabels:
                                    type: object
                                    additionalProperties: {type: string}
                                  matchExpressions:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        key: {type: string}
                                        operator: {type: string}
                                        values:
                                          type: array
                                          items: {type: string}
                                      required: [key, operator]
                              topologyTier: {type: integer, minimum: 0}
                              topologyTierName: {type: string, maxLength: 253}
                              weight: {type: integer}
                        preferred:
                          type: array
                          items:
                            type: object
                            properties:
                              podGroupSelector:
                                type: object
                                properties:
                                  matchLabels:
                                    type: object
                                    additionalProperties: {type: string}
                                  matchExpressions:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        key: {type: string}
                                        operator: {type: string}
                                        values:
                                          type: array
                                          items: {type: string}
                                      required: [key, operator]
                              namespaceSelector:
                                type: object
                                properties:
                                  matchLabels:
                                    type: object
                                    additionalProperties: {type: string}
                                  matchExpressions:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        key: {type: string}
                                        operator: {type: string}
                                        values:
                                          type: array
                                          items: {type: string}
                                      required: [key, operator]
                              topologyTier: {type: integer, minimum: 0}
                              topologyTierName: {type: string, maxLength: 253}
                              weight: {type: integer}
            status:
              type: object
              properties:
                phase:
                  type: string
                  enum: [Completed, Inqueue, Pending, Running, Unknown]
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      transitionID: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                running: {type: integer, minimum: 0, maximum: 2147483647}
                succeeded: {type: integer, minimum: 0, maximum: 2147483647}
                failed: {type: integer, minimum: 0, maximum: 2147483647}
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: queues.scheduling.volcano.sh}
  spec:
    group: scheduling.volcano.sh
    scope: Cluster
    names:
      kind: Queue
      listKind: QueueList
      plural: queues
      singular: queue
      shortNames: [q, queue-v1beta1]
    versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
      - {name: PARENT, jsonPath: .spec.parent, type: string}
      - {name: STATE, jsonPath: .status.state, type: string}
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      schema:
        openAPIV3Schema:
          description: A share of the cluster, with its limits.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                parent: {type: string, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'}
                weight: {type: integer, minimum: 1, maximum: 65535, default: 1}
                priority: {type: integer, minimum: 0, maximum: 2147483647}
                reclaimable: {type: boolean}
                capability:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                deserved:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                guarantee:
                  type: object
                  properties:
                    resource:
                      type: object
                      additionalProperties:
                        anyOf:
                        - {type: integer}
                        - {type: string}
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                allowedNamespaces:
                  type: array
                  items: {type: string, maxLength: 63, pattern: '^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$'}
                dequeueStrategy:
                  type: string
                  enum: [fifo, traverse]
                  default: traverse
                affinity:
                  type: object
                  properties:
                    nodeGroupAffinity:
                      type: object
                      properties:
                        requiredDuringSchedulingIgnoredDuringExecution:
                          type: array
                          items: {type: string}
                        preferredDuringSchedulingIgnoredDuringExecution:
                          type: array
                          items: {type: string}
                    nodeGroupAntiAffinity:
                      type: object
                      properties:
                        requiredDuringSchedulingIgnoredDuringExecution:
                          type: array
                          items: {type: string}
                        preferredDuringSchedulingIgnoredDuringExecution:
                          type: array
                          items: {type: string}
                extendClusters:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      weight: {type: integer}
                      capacity:
                        type: object
                        additionalProperties:
                          anyOf:
                          - {type: integer}
                          - {type: string}
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                type: {type: string}
            status:
              type: object
              properties:
                state:
                  type: string
                  enum: [Closed, Closing, Open, Unknown]
                pending: {type: integer, minimum: 0, maximum: 2147483647}
                inqueue: {type: integer, minimum: 0, maximum: 2147483647}
                running: {type: integer, minimum: 0, maximum: 2147483647}
                unknown: {type: integer, minimum: 0, maximum: 2147483647}
                completed: {type: integer, minimum: 0, maximum: 2147483647}
                allocated:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                reservation:
                  type: object
                  properties:
                    nodes:
                      type: array
                      items: {type: string}
                    resource:
                      type: object
                      additionalProperties:
                        anyOf:
                        - {type: integer}
                        - {type: string}
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: namespacequeues.scheduling.volcano.sh}
  spec:
    group: scheduling.volcano.sh
    scope: Namespaced
    names:
      kind: NamespaceQueue
      listKind: NamespaceQueueList
      plural: namespacequeues
      singular: namespacequeue
      shortNames: [nq]
    versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
      - {name: PARENT, jsonPath: .spec.parent, type: string}
      - {name: STATE, jsonPath: .status.state, type: string}
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      - {name: READY, jsonPath: '.status.conditions[?(@.type=="Ready")].status', type: string}
      - {name: REASON, jsonPath: '.status.conditions[?(@.type=="Ready")].message', type: string, priority: 1}
      schema:
        openAPIV3Schema:
          description: A queue that a namespace keeps for itself, below a cluster Queue.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                parent: {type: string, maxLength: 261, pattern: '^(cluster/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                  default: cluster/default}
                state:
                  type: string
                  enum: [Closed, Open]
                  default: Open
                priority: {type: integer, minimum: 0, maximum: 2147483647}
                reclaimable: {type: boolean}
                capability:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                deserved:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                guarantee:
                  type: object
                  properties:
                    resource:
                      type: object
                      additionalProperties:
                        anyOf:
                        - {type: integer}
                        - {type: string}
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                dequeueStrategy:
                  type: string
                  enum: [fifo, traverse]
                  default: traverse
            status:
              type: object
              properties:
                state:
                  type: string
                  enum: [Closed, Closing, Open, Unknown]
                pending: {type: integer, minimum: 0, maximum: 2147483647}
                inqueue: {type: integer, minimum: 0, maximum: 2147483647}
                running: {type: integer, minimum: 0, maximum: 2147483647}
                unknown: {type: integer, minimum: 0, maximum: 2147483647}
                completed: {type: integer, minimum: 0, maximum: 2147483647}
                allocated:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                reservation:
                  type: object
                  properties:
                    nodes:
                      type: array
                      items: {type: string}
                    resource:
                      type: object
                      additionalProperties:
                        anyOf:
                        - {type: integer}
                        - {type: string}
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer}
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: hypernodes.topology.volcano.sh}
  spec:
    group: topology.volcano.sh
    scope: Cluster
    names:
      kind: HyperNode
      listKind: HyperNodeList
      plural: hypernodes
      singular: hypernode
      shortNames: [hn]
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
      - {name: Tier, jsonPath: .spec.tier, type: string}
      - {name: TierName, jsonPath: .spec.tierName, type: string}
      - {name: NodeCount, jsonPath: .status.nodeCount, type: integer}
      - {name: Age, jsonPath: .metadata.creationTimestamp, type: date}
      - {name: Ready, jsonPath: '.status.conditions[?(@.type=="Ready")].status', type: string}
      - {name: Reason, jsonPath: '.status.conditions[?(@.type=="Ready")].message', type: string, priority: 1}
      schema:
        openAPIV3Schema:
          description: One network domain. The lower its tier, the closer its nodes are.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                tier: {type: integer, minimum: 0}
                tierName: {type: string, maxLength: 253}
                members:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                        enum: [HyperNode, Node]
                      selector:
                        type: object
                        properties:
                          exactMatch:
                            type: object
                            properties:
                              name: {type: string, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'}
                            required: [name]
                          regexMatch:
                            type: object
                            properties:
                              pattern: {type: string}
                            required: [pattern]
                          labelMatch:
                            type: object
                            properties:
                              matchLabels:
                                type: object
                                additionalProperties: {type: string}
                              matchExpressions:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    key: {type: string}
                                    operator: {type: string}
                                    values:
                                      type: array
                                      items: {type: string}
                                  required: [key, operator]
                    required: [type]
              required: [tier]
            status:
              type: object
              properties:
                nodeCount: {type: integer, minimum: 0}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer}
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: numatopologies.nodeinfo.volcano.sh}
  spec:
    group: nodeinfo.volcano.sh
    scope: Cluster
    names:
      kind: Numatopology
      listKind: NumatopologyList
      plural: numatopologies
      singular: numatopology
      shortNames: [numatopo]
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {}
      additionalPrinterColumns:
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      schema:
        openAPIV3Schema:
          description: The CPUs of the node of the same name, as an exporter sees them.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                policies:
                  type: object
                  additionalProperties: {type: string}
                numares:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      allocatable: {type: string}
                      capacity: {type: integer}
                cpuDetail:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      numa: {type: integer, minimum: 0}
                      socket: {type: integer, minimum: 0}
                      core: {type: integer, minimum: 0}
                resReserved:
                  type: object
                  additionalProperties: {type: string}
                podAllocations:
                  type: array
                  items:
                    type: object
                    properties:
                      uid: {type: string}
                      name: {type: string}
                      namespace: {type: string}
                      containerAllocations:
                        type: array
                        items:
                          type: object
                          properties:
                            name: {type: string}
                            allocations:
                              type: object
                              additionalProperties: {type: string}
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: reservations.pumice.dev}
  spec:
    group: pumice.dev
    scope: Cluster
    names:
      kind: Reservation
      listKind: ReservationList
      plural: reservations
      singular: reservation
      shortNames: [resv]
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
      - {name: PHASE, jsonPath: .status.phase, type: string}
      - {name: START, jsonPath: .spec.start, type: string}
      - {name: END, jsonPath: .spec.end, type: string}
      - {name: QUEUES, jsonPath: .spec.queues, type: string}
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      - {name: MESSAGE, jsonPath: '.status.conditions[?(@.type=="Accepted")].message', type: string, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                nodes:
                  type: array
                  items: {type: string}
                nodeSelector:
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        properties:
                          key: {type: string}
                          operator: {type: string}
                          values:
                            type: array
                            items: {type: string}
                        required: [key, operator]
                hyperNode: {type: string}
                count: {type: integer, minimum: 1, maximum: 2147483647}
                start: {type: string, format: date-time}
                end: {type: string, format: date-time}
                queues:
                  type: array
                  items: {type: string}
                leadTime: {type: string, default: 24h}
                evict: {type: boolean}
            status:
              type: object
              properties:
                phase:
                  type: string
                  enum: ['', Active, Ended, Pending, Refused]
                nodes:
                  type: array
                  items: {type: string}
                jobsInTheWay:
                  type: array
                  items: {type: string}
                observedGeneration: {type: integer}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: jobs.batch.volcano.sh}
  spec:
    group: batch.volcano.sh
    scope: Namespaced
    names:
      kind: Job
      listKind: JobList
      plural: jobs
      singular: job
      shortNames: [vcjob, vj]
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
      - {name: STATUS, jsonPath: .status.state.phase, type: string}
      - {name: minAvailable, jsonPath: .status.minAvailable, type: integer}
      - {name: RUNNINGS, jsonPath: .status.running, type: integer}
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      - {name: QUEUE, jsonPath: .spec.queue, type: string, priority: 1}
      - {name: REASON, jsonPath: .status.state.reason, type: string}
      schema:
        openAPIV3Schema:
          description: A batch job of one or more tasks, scheduled as a gang.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                schedulerName: {type: string}
                queue: {type: string, maxLength: 253, pattern: '^(namespace/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                  default: default}
                priorityClassName: {type: string, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'}
                minAvailable: {type: integer, minimum: 0, maximum: 2147483647}
                minSuccess: {type: integer, minimum: 1, maximum: 2147483647}
                maxRetry: {type: integer, minimum: 0, maximum: 2147483647, default: 3}
                tasks:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                      replicas: {type: integer, minimum: 0, maximum: 2147483647}
                      minAvailable: {type: integer, minimum: 0, maximum: 2147483647}
                      template: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      policies:
                        type: array
                        items:
                          type: object
                          properties:
                            action: {type: string}
                            event:
                              type: string
                              enum: ['*', CommandIssued, JobUpdated, OutOfSync, PodEvicted, PodFailed, PodPending, PodRunning,
                                TaskCompleted, TaskFailed, Unknown]
                            events:
                              type: array
                              items:
                                type: string
                                enum: ['*', CommandIssued, JobUpdated, OutOfSync, PodEvicted, PodFailed, PodPending, PodRunning,
                                  TaskCompleted, TaskFailed, Unknown]
                            exitCode: {type: integer}
                            timeout: {type: string}
                      topologyPolicy:
                        type: string
                        enum: [best-effort, none, restricted, single-numa-node]
                      maxRetry: {type: integer, minimum: 0, maximum: 2147483647}
                      dependsOn:
                        type: object
                        properties:
                          name:
                            type: array
                            items: {type: string}
                          iteration: {type: string}
                      partitionPolicy:
                        type: object
                        properties:
                          totalPartitions: {type: integer, minimum: 1, maximum: 2147483647}
                          partitionSize: {type: integer, minimum: 1, maximum: 2147483647}
                          minPartitions: {type: integer, minimum: 0, maximum: 2147483647, default: 0}
                          networkTopology:
                            type: object
                            properties:
                              mode:
                                type: string
                                enum: [hard, soft]
                                default: hard
                              highestTierAllowed: {type: integer, minimum: 0}
                              highestTierName: {type: string, maxLength: 253}
                policies:
                  type: array
                  items:
                    type: object
                    properties:
                      action: {type: string}
                      event:
                        type: string
                        enum: ['*', CommandIssued, JobUpdated, OutOfSync, PodEvicted, PodFailed, PodPending, PodRunning, TaskCompleted,
                          TaskFailed, Unknown]
                      events:
                        type: array
                        items:
                          type: string
                          enum: ['*', CommandIssued, JobUpdated, OutOfSync, PodEvicted, PodFailed, PodPending, PodRunning,
                            TaskCompleted, TaskFailed, Unknown]
                      exitCode: {type: integer}
                      timeout: {type: string}
                plugins:
                  type: object
                  additionalProperties:
                    type: array
                    items: {type: string}
                volumes:
                  type: array
                  items:
                    type: object
                    properties:
                      mountPath: {type: string}
                      volumeClaimName: {type: string}
                      volumeClaim: {type: object, x-kubernetes-preserve-unknown-fields: true}
                runningEstimate: {type: string}
                ttlSecondsAfterFinished: {type: integer, minimum: 0, maximum: 2147483647}
                networkTopology:
                  type: object
                  properties:
                    mode:
                      type: string
                      enum: [hard, soft]
                      default: hard
                    highestTierAllowed: {type: integer, minimum: 0}
                    highestTierName: {type: string, maxLength: 253}
            status:
              type: object
              properties:
                state:
                  type: object
                  properties:
                    phase:
                      type: string
                      enum: [Aborted, Aborting, Completed, Completing, Failed, Pending, Restarting, Running, Terminated, Terminating]
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {type: string, format: date-time}
                minAvailable: {type: integer, minimum: 0, maximum: 2147483647}
                taskStatusCount:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      phase:
                        type: object
                        additionalProperties: {type: integer}
                pending: {type: integer, minimum: 0, maximum: 2147483647}
                running: {type: integer, minimum: 0, maximum: 2147483647}
                succeeded: {type: integer, minimum: 0, maximum: 2147483647}
                failed: {type: integer, minimum: 0, maximum: 2147483647}
                terminating: {type: integer, minimum: 0, maximum: 2147483647}
                unknown: {type: integer, minimum: 0, maximum: 2147483647}
                version: {type: integer, minimum: 0, maximum: 2147483647}
                retryCount: {type: integer, minimum: 0, maximum: 2147483647}
                runningDuration: {type: string}
                controlledResources:
                  type: object
                  additionalProperties: {type: string}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      status: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: commands.bus.volcano.sh}
  spec:
    group: bus.volcano.sh
    scope: Namespaced
    names: {kind: Command, listKind: CommandList, plural: commands, singular: command}
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {}
      additionalPrinterColumns:
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      schema:
        openAPIV3Schema:
          description: Asks for one action on a Job or a Queue. It is deleted once it has run.
          type: object
          properties:
            metadata: {type: object}
            action: {type: string}
            target:
              type: object
              properties:
                apiVersion: {type: string}
                kind: {type: string}
                name: {type: string}
                uid: {type: string}
                controller: {type: boolean}
                blockOwnerDeletion: {type: boolean}
            reason: {type: string}
            message: {type: string}
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: cronjobs.batch.volcano.sh}
  spec:
    group: batch.volcano.sh
    scope: Namespaced
    names:
      kind: CronJob
      listKind: CronJobList
      plural: cronjobs
      singular: cronjob
      shortNames: [cronvcjob, cronvj]
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      - {name: SCHEDULE, jsonPath: .spec.schedule, type: string}
      - {name: SUSPEND, jsonPath: .spec.suspend, type: boolean}
      - {name: LAST SCHEDULE, jsonPath: .status.lastScheduleTime, type: date}
      schema:
        openAPIV3Schema:
          description: Starts a Job on a schedule.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                schedule: {type: string}
                timeZone: {type: string}
                suspend: {type: boolean, default: false}
                concurrencyPolicy:
                  type: string
                  enum: [Allow, Forbid, Replace]
                  default: Allow
                startingDeadlineSeconds: {type: integer, minimum: 0}
                successfulJobsHistoryLimit: {type: integer, minimum: 0, maximum: 2147483647, default: 3}
                failedJobsHistoryLimit: {type: integer, minimum: 0, maximum: 2147483647, default: 1}
                jobTemplate:
                  type: object
                  properties:
                    metadata:
                      type: object
                      properties:
                        name: {type: string}
                        namespace: {type: string}
                        labels:
                          type: object
                          additionalProperties: {type: string}
                        annotations:
                          type: object
                          additionalProperties: {type: string}
                        finalizers:
                          type: array
                          items: {type: string}
                    spec:
                      type: object
                      properties:
                        schedulerName: {type: string}
                        queue: {type: string, maxLength: 253, pattern: '^(namespace/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                          default: default}
                        priorityClassName: {type: string, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'}
                        minAvailable: {type: integer, minimum: 0, maximum: 2147483647}
                        minSuccess: {type: integer, minimum: 1, maximum: 2147483647}
                        maxRetry: {type: integer, minimum: 0, maximum: 2147483647, default: 3}
                        tasks:
                          type: array
                          items:
                            type: object
                            properties:
                              name: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                              replicas: {type: integer, minimum: 0, maximum: 2147483647}
                              minAvailable: {type: integer, minimum: 0, maximum: 2147483647}
                              template: {type: object, x-kubernetes-preserve-unknown-fields: true}
                              policies:
                                type: array
                                items:
                                  type: object
                                  properties:
                                    action: {type: string}
                                    event:
                                      type: string
                                      enum: ['*', CommandIssued, JobUpdated, OutOfSync, PodEvicted, PodFailed, PodPending,
                                        PodRunning, TaskCompleted, TaskFailed, Unknown]
                                    events:
                                      type: array
                                      items:
                                        type: string
                                        enum: ['*', CommandIssued, JobUpdated, OutOfSync, PodEvicted, PodFailed, PodPending,
                                          PodRunning, TaskCompleted, TaskFailed, Unknown]
                                    exitCode: {type: integer}
                                    timeout: {type: string}
                              topologyPolicy:
                                type: string
                                enum: [best-effort, none, restricted, single-numa-node]
                              maxRetry: {type: integer, minimum: 0, maximum: 2147483647}
                              dependsOn:
                                type: object
                                properties:
                                  name:
                                    type: array
                                    items: {type: string}
                                  iteration: {type: string}
                              partitionPolicy:
                                type: object
                                properties:
                                  totalPartitions: {type: integer, minimum: 1, maximum: 2147483647}
                                  partitionSize: {type: integer, minimum: 1, maximum: 2147483647}
                                  minPartitions: {type: integer, minimum: 0, maximum: 2147483647, default: 0}
                                  networkTopology:
                                    type: object
                                    properties:
                                      mode:
                                        type: string
                                        enum: [hard, soft]
                                        default: hard
                                      highestTierAllowed: {type: integer, minimum: 0}
                                      highestTierName: {type: string, maxLength: 253}
                        policies:
                          type: array
                          items:
                            type: object
                            properties:
                              action: {type: string}
                              event:
                                type: string
                                enum: ['*', CommandIssued, JobUpdated, OutOfSync, PodEvicted, PodFailed, PodPending, PodRunning,
                                  TaskCompleted, TaskFailed, Unknown]
                              events:
                                type: array
                                items:
                                  type: string
                                  enum: ['*', CommandIssued, JobUpdated, OutOfSync, PodEvicted, PodFailed, PodPending, PodRunning,
                                    TaskCompleted, TaskFailed, Unknown]
                              exitCode: {type: integer}
                              timeout: {type: string}
                        plugins:
                          type: object
                          additionalProperties:
                            type: array
                            items: {type: string}
                        volumes:
                          type: array
                          items:
                            type: object
                            properties:
                              mountPath: {type: string}
                              volumeClaimName: {type: string}
                              volumeClaim: {type: object, x-kubernetes-preserve-unknown-fields: true}
                        runningEstimate: {type: string}
                        ttlSecondsAfterFinished: {type: integer, minimum: 0, maximum: 2147483647}
                        networkTopology:
                          type: object
                          properties:
                            mode:
                              type: string
                              enum: [hard, soft]
                              default: hard
                            highestTierAllowed: {type: integer, minimum: 0}
                            highestTierName: {type: string, maxLength: 253}
            status:
              type: object
              properties:
                active:
                  type: array
                  items:
                    type: object
                    properties:
                      apiVersion: {type: string}
                      kind: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                      uid: {type: string}
                      resourceVersion: {type: string}
                      fieldPath: {type: string}
                lastScheduleTime: {type: string, format: date-time}
                lastSuccessfulTime: {type: string, format: date-time}
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: jobflows.flow.volcano.sh}
  spec:
    group: flow.volcano.sh
    scope: Namespaced
    names:
      kind: JobFlow
      listKind: JobFlowList
      plural: jobflows
      singular: jobflow
      shortNames: [jf]
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
      - {name: Status, jsonPath: .status.state.phase, type: string}
      - {name: Age, jsonPath: .metadata.creationTimestamp, type: date}
      schema:
        openAPIV3Schema:
          description: Runs Jobs from JobTemplates, each once those that it depends on have completed.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                flows:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      dependsOn:
                        type: object
                        properties:
                          targets:
                            type: array
                            items: {type: string}
                          probe: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      patch: {type: object, x-kubernetes-preserve-unknown-fields: true}
                jobRetainPolicy:
                  type: string
                  enum: [delete, retain]
            status:
              type: object
              properties:
                state:
                  type: object
                  properties:
                    phase:
                      type: string
                      enum: [Failed, Pending, Running, Succeed, Terminating]
                pendingJobs:
                  type: array
                  items: {type: string}
                runningJobs:
                  type: array
                  items: {type: string}
                completedJobs:
                  type: array
                  items: {type: string}
                failedJobs:
                  type: array
                  items: {type: string}
                terminatedJobs:
                  type: array
                  items: {type: string}
                unKnowJobs:
                  type: array
                  items: {type: string}
                jobStatusList:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      state: {type: string}
                      startTimestamp: {type: string, format: date-time}
                      endTimestamp: {type: string, format: date-time}
                      restartCount: {type: integer, minimum: 0, maximum: 2147483647}
                      runningHistories:
                        type: array
                        items:
                          type: object
                          properties:
                            state: {type: string}
                            startTimestamp: {type: string, format: date-time}
                            endTimestamp: {type: string, format: date-time}
                conditions:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      phase: {type: string}
                      createTime: {type: string, format: date-time}
                      runningDuration: {type: string}
                      taskStatusCount:
                        type: object
                        additionalProperties:
                          type: object
                          properties:
                            phase:
                              type: object
                              additionalProperties: {type: integer}
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: jobtemplates.flow.volcano.sh}
  spec:
    group: flow.volcano.sh
    scope: Namespaced
    names:
      kind: JobTemplate
      listKind: JobTemplateList
      plural: jobtemplates
      singular: jobtemplate
      shortNames: [jt]
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      schema:
        openAPIV3Schema:
          description: A Job's spec, for JobFlows to run.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                schedulerName: {type: string}
                queue: {type: string, maxLength: 253, pattern: '^(namespace/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$',
                  default: default}
                priorityClassName: {type: string, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'}
                minAvailable: {type: integer, minimum: 0, maximum: 2147483647}
                minSuccess: {type: integer, minimum: 1, maximum: 2147483647}
                maxRetry: {type: integer, minimum: 0, maximum: 2147483647, default: 3}
                tasks:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                      replicas: {type: integer, minimum: 0, maximum: 2147483647}
                      minAvailable: {type: integer, minimum: 0, maximum: 2147483647}
                      template: {type: object, x-kubernetes-preserve-unknown-fields: true}
                      policies:
                        type: array
                        items:
                          type: object
                          properties:
                            action: {type: string}
                            event:
                              type: string
                              enum: ['*', CommandIssued, JobUpdated, OutOfSync, PodEvicted, PodFailed, PodPending, PodRunning,
                                TaskCompleted, TaskFailed, Unknown]
                            events:
                              type: array
                              items:
                                type: string
                                enum: ['*', CommandIssued, JobUpdated, OutOfSync, PodEvicted, PodFailed, PodPending, PodRunning,
                                  TaskCompleted, TaskFailed, Unknown]
                            exitCode: {type: integer}
                            timeout: {type: string}
                      topologyPolicy:
                        type: string
                        enum: [best-effort, none, restricted, single-numa-node]
                      maxRetry: {type: integer, minimum: 0, maximum: 2147483647}
                      dependsOn:
                        type: object
                        properties:
                          name:
                            type: array
                            items: {type: string}
                          iteration: {type: string}
                      partitionPolicy:
                        type: object
                        properties:
                          totalPartitions: {type: integer, minimum: 1, maximum: 2147483647}
                          partitionSize: {type: integer, minimum: 1, maximum: 2147483647}
                          minPartitions: {type: integer, minimum: 0, maximum: 2147483647, default: 0}
                          networkTopology:
                            type: object
                            properties:
                              mode:
                                type: string
                                enum: [hard, soft]
                                default: hard
                              highestTierAllowed: {type: integer, minimum: 0}
                              highestTierName: {type: string, maxLength: 253}
                policies:
                  type: array
                  items:
                    type: object
                    properties:
                      action: {type: string}
                      event:
                        type: string
                        enum: ['*', CommandIssued, JobUpdated, OutOfSync, PodEvicted, PodFailed, PodPending, PodRunning, TaskCompleted,
                          TaskFailed, Unknown]
                      events:
                        type: array
                        items:
                          type: string
                          enum: ['*', CommandIssued, JobUpdated, OutOfSync, PodEvicted, PodFailed, PodPending, PodRunning,
                            TaskCompleted, TaskFailed, Unknown]
                      exitCode: {type: integer}
                      timeout: {type: string}
                plugins:
                  type: object
                  additionalProperties:
                    type: array
                    items: {type: string}
                volumes:
                  type: array
                  items:
                    type: object
                    properties:
                      mountPath: {type: string}
                      volumeClaimName: {type: string}
                      volumeClaim: {type: object, x-kubernetes-preserve-unknown-fields: true}
                runningEstimate: {type: string}
                ttlSecondsAfterFinished: {type: integer, minimum: 0, maximum: 2147483647}
                networkTopology:
                  type: object
                  properties:
                    mode:
                      type: string
                      enum: [hard, soft]
                      default: hard
                    highestTierAllowed: {type: integer, minimum: 0}
                    highestTierName: {type: string, maxLength: 253}
            status:
              type: object
              properties:
                jobDependsOnList:
                  type: array
                  items: {type: string}
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: elasticquotatrees.scheduling.sigs.k8s.io
    annotations: {api-approved.kubernetes.io: 'unapproved, follows Kube Queue''s API'}
  spec:
    group: scheduling.sigs.k8s.io
    scope: Namespaced
    names:
      kind: ElasticQuotaTree
      listKind: ElasticQuotaTreeList
      plural: elasticquotatrees
      singular: elasticquotatree
      shortNames: [eqtree]
    versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {}
      additionalPrinterColumns:
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      schema:
        openAPIV3Schema:
          description: Nested quotas for queued jobs. Only the oldest tree in kube-system counts.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                root:
                  type: object
                  properties:
                    name: {type: string}
                    min:
                      type: object
                      additionalProperties:
                        anyOf:
                        - {type: integer}
                        - {type: string}
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                    max:
                      type: object
                      additionalProperties:
                        anyOf:
                        - {type: integer}
                        - {type: string}
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                    attributes:
                      type: object
                      additionalProperties: {type: string}
                    children:
                      type: array
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    namespaces:
                      type: array
                      items: {type: string}
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: elasticquotas.scheduling.sigs.k8s.io
    annotations: {api-approved.kubernetes.io: 'unapproved, follows Kube Queue''s API'}
  spec:
    group: scheduling.sigs.k8s.io
    scope: Namespaced
    names:
      kind: ElasticQuota
      listKind: ElasticQuotaList
      plural: elasticquotas
      singular: elasticquota
      shortNames: [eq]
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {}
      additionalPrinterColumns:
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      schema:
        openAPIV3Schema:
          description: A quota for the queued jobs of its namespace.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                min:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                max:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: queues.scheduling.x-k8s.io}
  spec:
    group: scheduling.x-k8s.io
    scope: Namespaced
    names:
      kind: Queue
      listKind: QueueList
      plural: queues
      singular: queue
      shortNames: [jq]
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
      - {name: POLICY, jsonPath: .spec.queuePolicy, type: string}
      - {name: PRIORITY, jsonPath: .spec.priority, type: integer}
      - {name: WAITING, jsonPath: .status.waiting, type: integer}
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      schema:
        openAPIV3Schema:
          description: The line in which the jobs of one quota wait.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                queuePolicy: {type: string}
                priority: {type: integer}
            status:
              type: object
              properties:
                quotas:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                used:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                usedByOthers:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                pending:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                waiting: {type: integer, minimum: 0, maximum: 2147483647}
            apiVersion: {type: string}
            kind: {type: string}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: queueunits.scheduling.x-k8s.io}
  spec:
    group: scheduling.x-k8s.io
    scope: Namespaced
    names:
      kind: QueueUnit
      listKind: QueueUnitList
      plural: queueunits
      singular: queueunit
      shortNames: [qu]
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
      - {name: PHASE, jsonPath: .status.phase, type: string}
      - {name: QUEUE, jsonPath: .spec.queue, type: string}
      - {name: PRIORITY, jsonPath: .spec.priority, type: integer}
      - {name: AGE, jsonPath: .metadata.creationTimestamp, type: date}
      - {name: REASON, jsonPath: .status.reason.summary, type: string}
      schema:
        openAPIV3Schema:
          description: One job's place in a queue.
          type: object
          properties:
            metadata: {type: object}
            spec:
              type: object
              properties:
                consumerRef:
                  type: object
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    namespace: {type: string}
                    name: {type: string}
                    uid: {type: string}
                queue: {type: string}
                priority: {type: integer}
                resource:
                  type: object
                  additionalProperties:
                    anyOf:
                    - {type: integer}
                    - {type: string}
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
            status:
              type: object
              properties:
                phase: {type: string}
                message: {type: string}
                attempts: {type: integer, minimum: 0, maximum: 2147483647}
                lastUpdateTime: {type: string, format: date-time}
                parkedAt: {type: string, format: date-time}
                reason: {type: object, x-kubernetes-preserve-unknown-fields: true}
            apiVersion: {type: string}
            kind: {type: string}
