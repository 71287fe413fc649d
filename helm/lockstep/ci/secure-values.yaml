# TLS and logins everywhere, writers that scale on CPU, a weekly verify and a replay.
config:
  name: shop
  mysql:
    address: mysql.example:3306
    include: [shop.*]
    tls: true
  kafka:
    brokers: [kafka.example:9093]
    tls: true
    sasl: scram-sha-512
    user: lockstep
    partitions: 4
    properties:
      socket.timeout.ms: "45000"
  doris:
    query_address: [doris.example:9030]
    http_address: [doris.example:8050]
    tls: true
  snapshot:
    max_rows_per_second: 1000000
  table:
    - match: [shop.events]
      keep_on: [truncate, drop_partition]
secrets:
  mysql:
    password: {name: lockstep, key: mysql}
    ca: {name: authority}
  kafka:
    password: {name: lockstep, key: kafka}
    ca: {name: authority}
    certificate: {name: kafka-client}
    key: {name: kafka-client}
    keyPassword: {name: kafka-client}
  doris:
    password: {name: lockstep, key: doris}
    ca: {name: authority}
writer:
  disruptionBudget: {enabled: true}
  autoscaling: {mode: hpa}
verify:
  enabled: true
replay:
  id: first
networkPolicy:
  enabled: true
  ingressFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  egress:
    - ports: [{port: 3306}, {port: 9093}, {port: 9030}, {port: 8050}, {port: 8040}]
