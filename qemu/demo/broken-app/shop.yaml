# The app of `make demo-fallback`. It runs ctl, whose image every release has, and fails for lack of a file.
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: shop
          image: monok8s.invalid/ctl:release
          args: [config, check, /etc/shop/prices.yaml]
