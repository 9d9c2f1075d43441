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
  # For the routes to other nodes' pods.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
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
    resources: [osupgrades]
    verbs: [roll-out]
  - apiGroups: [monok8s.io]
    resources: [osupgradeprogresses]
    verbs: [get, list, watch, create, update, patch, delete]
  # Owning a progress object takes the right to its owner's finalizers, where
  # the OwnerReferencesPermissionEnforcement plugin is on.
  - apiGroups: [monok8s.io]
    resources: [osupgrades/status, osupgrades/finalizers, osupgradeprogresses/status]
    verbs: [update, patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps, pods/log, persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  # Its UID is the cluster's ID.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [""]
    resources: [events, pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: monok8s:controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "monok8s:controller"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "monok8s:controller"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: monok8s:controller
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [monok8s-controller]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [monok8s-catalogs]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: monok8s:controller
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "monok8s:controller"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "monok8s:controller"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: monok8s:node
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [monok8s-addons, monok8s-users]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: monok8s:node
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "monok8s:node"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
