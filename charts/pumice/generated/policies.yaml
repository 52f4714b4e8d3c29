# Made by `make chart`. Do not edit.
items:
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: pumice-drains}
  spec:
    failurePolicy: Fail
    matchConstraints:
      matchPolicy: Equivalent
      namespaceSelector: {}
      objectSelector: {}
      resourceRules:
      - apiGroups: [scheduling.volcano.sh]
        apiVersions: ['*']
        resources: [podgroups]
        operations: [CREATE, UPDATE]
        scope: '*'
    validations:
    - {expression: '!((object != null && has(object.metadata.annotations) && object.metadata.annotations.exists(key, (key.startsWith(''pumice.dev/drain-'')
        || key.startsWith(''pumice.dev/runtime-'')) && (oldObject == null || !has(oldObject.metadata.annotations) || !(key
        in oldObject.metadata.annotations) || oldObject.metadata.annotations[key] != object.metadata.annotations[key])) ||
        oldObject != null && has(oldObject.metadata.annotations) && oldObject.metadata.annotations.exists(key, (key.startsWith(''pumice.dev/drain-'')
        || key.startsWith(''pumice.dev/runtime-'')) && (object == null || !has(object.metadata.annotations) || !(key in object.metadata.annotations)
        || object.metadata.annotations[key] != oldObject.metadata.annotations[key]))) && !authorizer.group('''').resource(''nodes'').check(''patch'').allowed())',
      message: Only someone who may patch nodes can set or remove the annotations pumice.dev/drain-* and pumice.dev/runtime-*.
        Ask an admin.}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata: {name: pumice-drains}
  spec:
    policyName: pumice-drains
    validationActions: [Deny]
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: pumice-running-jobs}
  spec:
    failurePolicy: Fail
    matchConstraints:
      matchPolicy: Equivalent
      namespaceSelector: {}
      objectSelector: {}
      resourceRules:
      - apiGroups: [scheduling.volcano.sh]
        apiVersions: ['*']
        resources: [podgroups]
        operations: [CREATE, UPDATE]
        scope: '*'
    validations:
    - {expression: '!(oldObject != null && (has(oldObject.status) && (has(oldObject.status.running) && oldObject.status.running
        > 0 || has(oldObject.status.phase) && oldObject.status.phase in [''Running'', ''Unknown''])) && ((has(object.spec)
        && has(object.spec.queue) ? object.spec.queue : ''default'') != (has(oldObject.spec) && has(oldObject.spec.queue)
        ? oldObject.spec.queue : ''default'') || !(has(object.status) && (has(object.status.running) && object.status.running
        > 0 || has(object.status.phase) && object.status.phase in [''Running'', ''Unknown''])) && !authorizer.group('''').resource(''nodes'').check(''patch'').allowed()))',
      message: 'A tenant''s job cannot change its queue while it runs, nor clear its status; submit it again.'}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata: {name: pumice-running-jobs}
  spec:
    policyName: pumice-running-jobs
    validationActions: [Deny]
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: pumice-bound-pods}
  spec:
    failurePolicy: Fail
    matchConstraints:
      matchPolicy: Equivalent
      namespaceSelector: {}
      objectSelector: {}
      resourceRules:
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [pods]
        operations: [CREATE, UPDATE]
        scope: '*'
    validations:
    - {expression: '!((object != null && has(object.metadata.annotations) && ''pumice.dev/bound-in-queue'' in object.metadata.annotations
        || oldObject != null && has(oldObject.metadata.annotations) && ''pumice.dev/bound-in-queue'' in oldObject.metadata.annotations)
        && (object != null && has(object.metadata.annotations) && object.metadata.annotations.exists(key, key in [''pumice.dev/bound-in-queue'',
        ''scheduling.k8s.io/group-name''] && (oldObject == null || !has(oldObject.metadata.annotations) || !(key in oldObject.metadata.annotations)
        || oldObject.metadata.annotations[key] != object.metadata.annotations[key])) || oldObject != null && has(oldObject.metadata.annotations)
        && oldObject.metadata.annotations.exists(key, key in [''pumice.dev/bound-in-queue'', ''scheduling.k8s.io/group-name'']
        && (object == null || !has(object.metadata.annotations) || !(key in object.metadata.annotations) || object.metadata.annotations[key]
        != oldObject.metadata.annotations[key]))) && !authorizer.group('''').resource(''nodes'').check(''patch'').allowed())',
      message: 'Only Pumice sets the annotation pumice.dev/bound-in-queue, and a pod that has it keeps its PodGroup. Leave
        it out of a new pod.'}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata: {name: pumice-bound-pods}
  spec:
    policyName: pumice-bound-pods
    validationActions: [Deny]
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: pumice-queue-commands}
  spec:
    failurePolicy: Fail
    matchConstraints:
      matchPolicy: Equivalent
      namespaceSelector: {}
      objectSelector: {}
      resourceRules:
      - apiGroups: [bus.volcano.sh]
        apiVersions: ['*']
        resources: [commands]
        operations: [CREATE, UPDATE]
        scope: '*'
    validations:
    - {expression: '!(has(object.target) && has(object.target.kind) && object.target.kind == ''Queue'' && !authorizer.group(''scheduling.volcano.sh'').resource(''queues'').check(''patch'').allowed())',
      message: Only someone who may patch Queues can close or open one. Ask an admin.}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata: {name: pumice-queue-commands}
  spec:
    policyName: pumice-queue-commands
    validationActions: [Deny]
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: pumice-users}
  spec:
    failurePolicy: Fail
    matchConstraints:
      matchPolicy: Equivalent
      namespaceSelector: {}
      objectSelector: {}
      resourceRules:
      - apiGroups: [batch]
        apiVersions: ['*']
        resources: [cronjobs, jobs]
        operations: [CREATE, UPDATE]
        scope: '*'
      - apiGroups: [jobset.x-k8s.io]
        apiVersions: ['*']
        resources: [jobsets]
        operations: [CREATE, UPDATE]
        scope: '*'
      - apiGroups: [kubeflow.org]
        apiVersions: ['*']
        resources: [mpijobs, pytorchjobs, tfjobs]
        operations: [CREATE, UPDATE]
        scope: '*'
      - apiGroups: [ray.io]
        apiVersions: ['*']
        resources: [rayclusters, rayjobs]
        operations: [CREATE, UPDATE]
        scope: '*'
      - apiGroups: [sparkoperator.k8s.io]
        apiVersions: ['*']
        resources: [sparkapplications]
        operations: [CREATE, UPDATE]
        scope: '*'
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: ['*']
        resources: [trainjobs]
        operations: [CREATE, UPDATE]
        scope: '*'
      - apiGroups: ['']
        apiVersions: ['*']
        resources: [pods]
        operations: [CREATE, UPDATE]
        scope: '*'
      - apiGroups: [apps]
        apiVersions: ['*']
        resources: [daemonsets, deployments, replicasets, statefulsets]
        operations: [CREATE, UPDATE]
        scope: '*'
      - apiGroups: [batch.volcano.sh]
        apiVersions: ['*']
        resources: [cronjobs, jobs]
        operations: [CREATE, UPDATE]
        scope: '*'
      - apiGroups: [flow.volcano.sh]
        apiVersions: ['*']
        resources: [jobflows, jobtemplates]
        operations: [CREATE, UPDATE]
        scope: '*'
      - apiGroups: [leaderworkerset.x-k8s.io]
        apiVersions: ['*']
        resources: [leaderworkersets]
        operations: [CREATE, UPDATE]
        scope: '*'
      - apiGroups: [scheduling.volcano.sh]
        apiVersions: ['*']
        resources: [podgroups]
        operations: [CREATE, UPDATE]
        scope: '*'
    validations:
    - {expression: '!((oldObject == null ? (has(object.metadata.annotations) && ''pumice.dev/user'' in object.metadata.annotations
        ? object.metadata.annotations[''pumice.dev/user''] : '''') != '''' && (has(object.metadata.annotations) && ''pumice.dev/user''
        in object.metadata.annotations ? object.metadata.annotations[''pumice.dev/user''] : '''') != request.userInfo.username
        : (has(object.metadata.annotations) && ''pumice.dev/user'' in object.metadata.annotations ? object.metadata.annotations[''pumice.dev/user'']
        : '''') != (has(oldObject.metadata.annotations) && ''pumice.dev/user'' in oldObject.metadata.annotations ? oldObject.metadata.annotations[''pumice.dev/user'']
        : '''') && ((has(object.metadata.annotations) && ''pumice.dev/user'' in object.metadata.annotations ? object.metadata.annotations[''pumice.dev/user'']
        : '''') != '''' || request.kind.kind == ''PodGroup'')) && !(has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(each,
        has(each.controller) && each.controller) && (request.userInfo.username.startsWith(''system:serviceaccount:'') || request.userInfo.username
        == ''system:kube-controller-manager'') && authorizer.group(request.resource.group).resource(request.resource.resource).check(''create'').allowed())
        && !authorizer.group('''').resource(''users'').check(''impersonate'').allowed())', message: 'Only Pumice writes the
        annotation pumice.dev/user. Leave it out of a new object, and as it is on a stored one.'}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata: {name: pumice-users}
  spec:
    policyName: pumice-users
    validationActions: [Deny]
