# The one image of the manager and the agents, and the Secrets that pull it.
image: localhost/anyvip:dev
imagePullSecrets: []

# The agents' pods. Left empty, they run on every Linux node, tolerate every taint, and have no limits.
# Set nodeSelector, affinity, tolerations, resources or priorityClassName, as in a pod's spec.
# On hosts with a read-only /etc and no /etc/anyvip, set configDir to a folder under /var.
# A CPU limit can make an agent miss BFD's deadlines.
agent: {}

manager:
  # One replica works, and the others stand by.
  replicas: 1
  # Each of these, if set, replaces the Deployment's own.
  nodeSelector: {}
  tolerations: []
  resources: {}
  # Further flags, such as --agent-max-surge=10%.
  extraArgs: []

# PodMonitors, alerts and a dashboard. Opens port 9179 on each node's own address.
monitoring:
  enabled: false
  # Labels by which your Prometheus selects PodMonitors and rules.
  labels: {}

# HostSets and OSImages, on Metal3.
baremetal:
  enabled: false
  # The volume for OS images. Empty values keep the claim's size and the default class.
  storage: ""
  storageClassName: ""
