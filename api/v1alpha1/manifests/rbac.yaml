---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: monok8s:node
rules:
  - apiGroups: [monok8s.io]
    resources: [monoksconfigs]
    verbs: [get, create, update, patch]
  - apiGroups: [monok8s.io]
    resources: [osupgradeprogresses]
    verbs: [get, list, watch]
  - apiGroups: [monok8s.io]
    resources: [monoksconfigs/status, osupgradeprogresses/status]
    verbs: [update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: monok8s:node
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "monok8s:node"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: monok8s:controller
rules:
  - apiGroups: [monok8s.io]
    resources: [monoksconfigs, osupgrades]
    verbs: [get, list, watch]
  - apiGroups: [monok8s.io]
    resources: [osupgradeprogresses]
    verbs: [list, watch, create, update, delete]
  # Owning a progress object takes the right to its owner's finalizers, where
  # the OwnerReferencesPermissionEnforcement plugin is on.
  - apiGroups: [monok8s.io]
    resources: [osupgrades/status, osupgrades/finalizers, osupgradeprogresses/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: monok8s:controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "monok8s:controller"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "monok8s:controller"}
