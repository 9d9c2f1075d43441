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
    # A check that names no namespace asks for the cluster-wide right.
    - expression: >-
        variables.housekeeping ||
        authorizer.group('monok8s.io').resource('osupgrades').check('create').allowed()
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
