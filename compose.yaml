# The maintenance example on Kafka and PostgreSQL, to try fivegate out. Nothing here is secured or replicated.
name: fivegate

x-fivegate: &fivegate
  build: .
  read_only: true
  cap_drop: [ALL]
  tmpfs: [/tmp]
  volumes:
    - ./examples/maintenance:/project:ro
    - state:/var/lib/fivegate
  environment:
    FIVEGATE_KAFKA: kafka:9092
    FIVEGATE_DATABASE: postgresql://fivegate:example@postgres/fivegate
    FIVEGATE_INSTANCE: compose
    FIVEGATE_METRICS_HOST: 0.0.0.0
    FIVEGATE_METRICS_PORT: 9464
    # The API prints its token: see `docker compose logs fivegate`.
    FIVEGATE_API_HOST: 0.0.0.0
    CMMS_URL: http://127.0.0.1:8090

services:
  fivegate:
    <<: *fivegate
    command: [run, structure, semantics, evidence, policy, effect, reconcile, api]
    # The stand-in listens on loopback only, so the two share a network, and it publishes the ports.
    network_mode: service:cmms
    stop_grace_period: 30s
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}

  cmms:
    <<: *fivegate
    entrypoint: [python, services.py, --port, "8090"]
    init: true
    ports: ["127.0.0.1:8556:8556", "127.0.0.1:9464:9464"]

  kafka:
    # Not 4.3 or 4.4, which can leave a transaction open for good: see docs/reference/failures.md.
    image: apache/kafka:4.2.2
    ports: ["127.0.0.1:19092:19092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: INSIDE://:9092,HOST://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,HOST://127.0.0.1:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # A year, so that the gates still have their places after a long pause.
      KAFKA_OFFSETS_RETENTION_MINUTES: 525600
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  postgres:
    image: postgres:17
    ports: ["127.0.0.1:15432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: fivegate
      POSTGRES_PASSWORD: example
    healthcheck:
      # By TCP, which the server that creates the database does not yet offer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fivegate]
      interval: 2s
      retries: 30

volumes:
  state:
  kafka:
  postgres:
