# Required: an image built from aiomr's Dockerfile, such as registry.example/aiomr:0.1.0.
image: ""
imagePullSecrets: []

# Required: the name of a Secret with the key "token". Whoever has the token can run code on every worker.
tokenSecret: ""

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  seccompProfile: {type: RuntimeDefault}

coordinator:
  args: [] # more flags for `aiomr coordinator`
  storage: 10Gi
  storageClass: "" # empty for the cluster's default
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

worker:
  replicas: 2
  args: [] # more flags for `aiomr worker`
  # A worker has a slot for each CPU of its limit, and plans for 60% of its memory limit.
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {cpu: "2", memory: 4Gi}
  scratch: 50Gi # of the node's disk, for shuffle files, spills and kept records
  drainSeconds: 25
  dataClaim: "" # a ReadWriteMany claim, mounted at /data
  serviceAccountName: ""
  env: []
  envFrom: [] # such as a Secret with S3 keys
  nodeSelector: {}
  tolerations: []
