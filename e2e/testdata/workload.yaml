# The node has no network, so each pod is the seeded pause image with the node's
# own static busybox mounted into it.
apiVersion: v1
kind: ConfigMap
metadata: {name: keepsake}
data: {word: from-before}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: web
      image: PAUSE_IMAGE
      command: [/busybox, httpd, -f, -p, "8080", -h, /www]
      securityContext: {runAsUser: 0}
      volumeMounts:
        - {name: busybox, mountPath: /busybox}
        - {name: www, mountPath: /www}
  volumes:
    - {name: busybox, hostPath: {path: /usr/bin/busybox}}
    - {name: www, hostPath: {path: /var/www, type: DirectoryOrCreate}}
---
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: client
      image: PAUSE_IMAGE
      volumeMounts:
        - {name: busybox, mountPath: /busybox}
  volumes:
    - {name: busybox, hostPath: {path: /usr/bin/busybox}}
