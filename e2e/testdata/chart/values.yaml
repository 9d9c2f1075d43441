image: registry.example.test/shop/site:1
persistence:
  size: 8Gi
service:
  type: LoadBalancer
  port: 80
networkPolicy:
  # Clients outside the cluster.
  allowFrom: {cidr: 0.0.0.0/0, except: [10.0.0.0/8]}
autoscaling:
  maxReplicas: 2
  targetCPUUtilizationPercentage: 80
