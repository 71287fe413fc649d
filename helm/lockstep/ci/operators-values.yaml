# With KEDA and the Prometheus Operator: writers that scale on lag, metrics, alerts and the dashboard.
image:
  repository: registry.example/lockstep
  pullSecrets: [registry]
config:
  name: shop
  mysql:
    address: mysql.example:3306
    include: [shop.*]
  kafka:
    brokers: [kafka-1.example:9093, kafka-2.example:9093]
    tls: true
    sasl: scram-sha-512
    user: lockstep
  doris:
    query_address: [doris-1.example:9030, doris-2.example:9030]
    http_address: [doris-1.example:8030, doris-2.example:8030]
    sink: reports
secrets:
  mysql:
    password: {name: lockstep, key: mysql}
  kafka:
    password: {name: lockstep, key: kafka}
    ca: {name: authority}
  doris:
    password: {name: lockstep, key: doris}
pod:
  labels: {team: data}
  env:
    - {name: RUST_LOG, value: warn}
writer:
  strategy: RollingUpdate
  autoscaling: {mode: keda, maxReplicas: 16}
  pod:
    nodeSelector: {pool: ingest}
    tolerations:
      - {key: spot, operator: Exists}
podMonitor:
  enabled: true
  labels: {release: prometheus}
alerts:
  enabled: true
  labels: {release: prometheus}
dashboard:
  enabled: true
