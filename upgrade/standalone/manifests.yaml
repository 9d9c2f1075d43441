# The roles come with the CRDs: ctl create crds
apiVersion: v1
kind: ServiceAccount
metadata: {name: control-agent, namespace: NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "monok8s:control-agent"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "monok8s:controller"}
subjects:
  - {kind: ServiceAccount, name: control-agent, namespace: NAMESPACE}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "monok8s:control-agent", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "monok8s:controller"}
subjects:
  - {kind: ServiceAccount, name: control-agent, namespace: NAMESPACE}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: control-agent, namespace: NAMESPACE}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: control-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: control-agent}
    spec:
      serviceAccountName: control-agent
      # Its token can order any release for any node, so it stays off the workers.
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: IMAGE
          # The tag is the same in every release.
          imagePullPolicy: Always
          args: [controller, --namespace, NAMESPACE]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: http, containerPort: 8443}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 10}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
