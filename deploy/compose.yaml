# A playground with a real Doris: docker compose --file deploy/compose.yaml up --build --wait
# MySQL's and Doris's root have no password, so every port is published on loopback alone. `down -v` discards the data.
name: lockstep

x-lockstep: &lockstep
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment:
    LOCKSTEP__NAME: playground
    LOCKSTEP__MYSQL__ADDRESS: mysql:3306
    LOCKSTEP__MYSQL__USER: root
    LOCKSTEP__MYSQL__INCLUDE: "*.*"
    LOCKSTEP__KAFKA__BROKERS: kafka:9092
    LOCKSTEP__DORIS__QUERY_ADDRESS: doris:9030
    LOCKSTEP__DORIS__HTTP_ADDRESS: doris:8030
    # The image's backend advertises 127.0.0.1.
    LOCKSTEP__DORIS__BACKENDS: doris:8040
    LOCKSTEP__DORIS__USER: root
  depends_on:
    mysql: {condition: service_healthy}
    kafka: {condition: service_healthy}
    doris: {condition: service_healthy}
  restart: on-failure
  stop_grace_period: 30s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

services:
  capture:
    <<: *lockstep
    command: [binlog-capture]

  applier:
    <<: *lockstep
    command: [ddl-applier]
    ports: ["127.0.0.1:9464:9464"]

  writer:
    <<: *lockstep
    command: [row-writer]

  mysql:
    image: mysql:8.4.2
    command: [--gtid-mode=ON, --enforce-gtid-consistency=ON]
    environment:
      MYSQL_ALLOW_EMPTY_PASSWORD: "yes"
      MYSQL_DATABASE: shop
    ports: ["127.0.0.1:3306:3306"]
    healthcheck:
      # Over TCP, which the server that initializes the data does not offer.
      test: [CMD, mysql, --host=127.0.0.1, --execute=DO 1]
      interval: 2s
      retries: 90

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      retries: 18

  doris:
    # For Doris 2.1: DORIS_IMAGE=apache/doris:doris-all-in-one-2.1.0
    image: ${DORIS_IMAGE:-apache/doris:all-in-one-4.1.3}
    # Clients on the host are sent to 127.0.0.1:8040, so that port must keep its number.
    ports: ["127.0.0.1:9030:9030", "127.0.0.1:8030:8030", "127.0.0.1:8040:8040"]
    healthcheck:
      # A backend takes tables only once it has reported its disk.
      test: [CMD-SHELL, "mysql -h127.0.0.1 -P9030 -uroot --vertical -e 'SHOW BACKENDS' | grep -q ' TotalCapacity: .* [GT]B'"]
      interval: 5s
      retries: 120
