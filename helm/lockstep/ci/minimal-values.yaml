# The least that a pipeline needs.
config:
  name: shop
  mysql:
    address: mysql.example:3306
    include: [shop.*]
  kafka:
    brokers: [kafka.example:9092]
  doris:
    query_address: [doris.example:9030]
    http_address: [doris.example:8030]
secrets:
  mysql:
    password: {name: lockstep, key: mysql}
  doris:
    password: {name: lockstep, key: doris}
