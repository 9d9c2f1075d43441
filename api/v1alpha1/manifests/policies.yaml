---
# An OSUpgrade is root on every node whatever its namespace, so rights within
# one namespace are not enough. A node's MonoKSConfig is guarded too, because
# the controller takes the node's version and role labels from it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: monok8s-writers
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [monok8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources:
          - monoksconfigs
          - monoksconfigs/status
          - osupgrades
          - osupgrades/status
          - osupgradeprogresses
          - osupgradeprogresses/status
  matchConditions:
    - name: not-a-node
      expression: "!request.userInfo.username.startsWith('system:node:')"
    - name: not-the-controller
      expression: request.userInfo.username != 'monok8s:controller'
  variables:
    # Garbage collection and the deletion of a namespace remove objects, and
    # edit their owners and finalizers.
    - name: housekeeping
      expression: >-
        request.userInfo.username in [
          'system:kube-controller-manager',
          'system:serviceaccount:kube-system:generic-garbage-collector',
          'system:serviceaccount:kube-system:namespace-controller'] &&
        (request.operation == 'DELETE' || (request.operation == 'UPDATE' &&
          request.?subResource.orValue('') == '' && object.?spec == oldObject.?spec))
  validations:
    # A check that names no namespace asks for the cluster-wide right. The verb
    # roll-out marks a controller that runs under a service account.
    - expression: >-
        variables.housekeeping ||
        authorizer.group('monok8s.io').resource('osupgrades').check('create').allowed() ||
        (request.resource.resource != 'monoksconfigs' &&
          (request.resource.resource != 'osupgrades' || request.?subResource.orValue('') == 'status') &&
          authorizer.group('monok8s.io').resource('osupgrades').check('roll-out').allowed())
      reason: Forbidden
      message: this object controls whole nodes, so writing it takes the right to create OSUpgrades in all namespaces
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: monok8s-writers
spec:
  policyName: monok8s-writers
  validationActions: [Deny]
---
# RBAC grants to all nodes alike. This keeps each to its own objects.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: monok8s-nodes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [monok8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources:
          - monoksconfigs
          - monoksconfigs/status
          - osupgrades
          - osupgrades/status
          - osupgradeprogresses
          - osupgradeprogresses/status
  matchConditions:
    - name: a-node
      expression: request.userInfo.username.startsWith('system:node:')
  variables:
    - name: ownConfig
      expression: >-
        request.resource.resource == 'monoksconfigs' && request.operation != 'DELETE' &&
        request.userInfo.username == 'system:node:' + object.metadata.name
    - name: ownProgress
      expression: >-
        request.resource.resource == 'osupgradeprogresses' && request.?subResource.orValue('') == 'status' &&
        request.userInfo.username == 'system:node:' + oldObject.spec.nodeName
  validations:
    - expression: variables.ownConfig || variables.ownProgress
      reason: Forbidden
      message: a node may write only the MonoKSConfig of its own name, and the status of its own OSUpgradeProgress
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: monok8s-nodes
spec:
  policyName: monok8s-nodes
  validationActions: [Deny]
---
# The controller keeps its records on Nodes. A node that could edit them could
# have it lift any taint, or give itself a turn.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: monok8s-node-records
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [nodes, nodes/status]
  matchConditions:
    - name: a-node
      expression: request.userInfo.username.startsWith('system:node:')
  validations:
    - expression: >-
        ['monok8s.io/taints', 'monok8s.io/turn'].all(key,
          object.metadata.?annotations[?key].orValue('') ==
          (oldObject == null ? '' : oldObject.metadata.?annotations[?key].orValue('')))
      reason: Forbidden
      message: the annotations monok8s.io/taints and monok8s.io/turn are the controller's
    - expression: >-
        object.metadata.?annotations[?'monok8s.io/remove-member'].orValue('') in
          ['', oldObject == null ? '' : oldObject.metadata.?annotations[?'monok8s.io/remove-member'].orValue('')]
      reason: Forbidden
      message: a node may only clear monok8s.io/remove-member
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: monok8s-node-records
spec:
  policyName: monok8s-node-records
  validationActions: [Deny]
